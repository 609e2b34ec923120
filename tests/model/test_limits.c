#include <criterion/criterion.h>
#include <math.h>
#include <sched.h>

#include "model/compute/cpu/limits.h"
#include "tests/model/fixtures.h"

TestSuite(cpus, .init = enter_scratch, .fini = leave_scratch, .timeout = 60);

Test(cpus, version_2_takes_the_tightest_quota_of_a_group_and_its_ancestors) {
    write_text("self", "0::/a/b/c\n");
    write_text("fs/a/cpu.max", "250000 100000\n");
    write_text("fs/a/b/cpu.max", "400000 100000\n");
    write_text("fs/a/b/c/cpu.max", "max 100000\n");
    cr_assert_eq(rumor_cgroup_cpus("self", "fs"), 2.5);
}

Test(cpus, version_1_finds_a_containers_quota_at_the_mount) {
    write_text("self", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n0::/\n");
    write_text("fs/cpu/cpu.cfs_quota_us", "150000\n");
    write_text("fs/cpu/cpu.cfs_period_us", "50000\n");
    write_text("fs/cpu/other/cpu.cfs_quota_us", "50000\n");
    write_text("fs/cpu/other/cpu.cfs_period_us", "50000\n");
    cr_assert_eq(rumor_cgroup_cpus("self", "fs"), 3);
}

Test(cpus, absent_unlimited_and_garbled_quotas_limit_nothing) {
    cr_assert(isinf(rumor_cgroup_cpus("self", "fs")));
    write_text("self", "nonsense\n4:cpu:/\n0::/\n");
    write_text("fs/cpu/cpu.cfs_quota_us", "-1\n");
    write_text("fs/cpu/cpu.cfs_period_us", "100000\n");
    write_text("fs/cpu.max", "100000\n");
    cr_assert(isinf(rumor_cgroup_cpus("self", "fs")));
}

Test(cpus, memory_is_the_tightest_limit_in_either_version) {
    write_text("self", "0::/a/b\n");
    write_text("fs/a/memory.max", "3000000000\n");
    write_text("fs/a/b/memory.max", "max\n");
    cr_assert_eq(rumor_cgroup_bytes("self", "fs"), 3e9);
    write_text("self", "4:memory:/docker/abc\n");
    write_text("fs/memory/memory.limit_in_bytes", "2000000000\n");
    cr_assert_eq(rumor_cgroup_bytes("self", "fs"), 2e9);
}

Test(cpus, a_pinned_process_has_one_cpu) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    cr_assert_eq(sched_setaffinity(0, sizeof one, &one), 0);
    cr_assert_eq(rumor_usable_cpus(), 1);
}
