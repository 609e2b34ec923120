#include "model/compute/cpu/limits.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/util.h"

enum { MOST_CPUS = 8192 }; /* That Linux can be built for. */

/* The number in the file's first line, after `skip` others. 0 if there is none, as for "max". */
static double read_number(const char *folder, const char *name, int skip) {
    char path[PATH_MAX], line[64];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= PATH_MAX)
        return 0;
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    char *next = fgets(line, sizeof line, file);
    fclose(file);
    long long number = 0;
    for (int i = 0; next && i <= skip; i++)
        number = strtoll(next, &next, 10);
    return (double)number;
}

static double quota_in(const char *folder, bool version2) {
    double quota = read_number(folder, version2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
    double period =
        version2 ? read_number(folder, "cpu.max", 1) : read_number(folder, "cpu.cfs_period_us", 0);
    return quota > 0 && period > 0 ? quota / period : INFINITY;
}

static double bytes_in(const char *folder, bool version2) {
    double bytes = read_number(folder, version2 ? "memory.max" : "memory.limit_in_bytes", 0);
    return bytes > 0 ? bytes : INFINITY;
}

typedef struct {
    const char *name;
    double (*limit_in)(const char *folder, bool version2);
} controller;

/* Walking up to the mount also serves a container, which sees its own group there under a path
 * that only the host has. */
static double limit_along(controller of, const char *mount, bool version2, char *group) {
    double limit = INFINITY;
    for (char *cut = group + strlen(group); cut; cut = strrchr(group, '/')) {
        *cut = '\0';
        char folder[PATH_MAX];
        if (snprintf(folder, sizeof folder, "%s/%s%s", mount, version2 ? "" : of.name, group) <
            PATH_MAX)
            limit = fmin(limit, of.limit_in(folder, version2));
    }
    return limit;
}

static bool is_named(controller wanted, char *controllers) {
    while (controllers)
        if (strcmp(strsep(&controllers, ","), wanted.name) == 0)
            return true;
    return false;
}

static double tightest_limit(controller of, const char *membership, const char *mount) {
    FILE *file = fopen(membership, "re");
    if (!file)
        return INFINITY;
    double limit = INFINITY;
    /* Each line is "number:controllers:group". Version 2 names no controllers. */
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        char *group = strsep(&rest, "\n");
        if (!group)
            continue;
        bool version2 = controllers[0] == '\0';
        if (version2 || is_named(of, controllers))
            limit = fmin(limit, limit_along(of, mount, version2, group));
    }
    fclose(file);
    return limit;
}

double rumor_cgroup_cpus(const char *membership, const char *mount) {
    return tightest_limit((controller){"cpu", quota_in}, membership, mount);
}

double rumor_cgroup_bytes(const char *membership, const char *mount) {
    return tightest_limit((controller){"memory", bytes_in}, membership, mount);
}

static double available_bytes(void) {
    static const char field[] = "MemAvailable:";
    double bytes = INFINITY;
    FILE *file = fopen("/proc/meminfo", "re");
    for (char line[128]; file && fgets(line, sizeof line, file);)
        if (!strncmp(line, field, strlen(field)))
            bytes = 1024 * strtod(line + strlen(field), NULL);
    if (file)
        fclose(file);
    return bytes;
}

uint64_t rumor_usable_bytes(void) {
    struct rlimit resident = {RLIM_INFINITY, 0}, mapped = resident;
    getrlimit(RLIMIT_RSS, &resident);
    getrlimit(RLIMIT_AS, &mapped);
    double bytes =
        fmin(available_bytes(), rumor_cgroup_bytes("/proc/self/cgroup", "/sys/fs/cgroup"));
    return rumor_min((uint64_t)fmin(bytes, 0x1p62), rumor_min(resident.rlim_cur, mapped.rlim_cur));
}

unsigned rumor_usable_cpus(void) {
    cpu_set_t allowed[MOST_CPUS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof allowed, allowed) != 0)
        return 1;
    /* Round a quota down: a thread too many gets the whole group paused in every period. */
    double cpus = fmin(CPU_COUNT_S(sizeof allowed, allowed),
                       rumor_cgroup_cpus("/proc/self/cgroup", "/sys/fs/cgroup"));
    return (unsigned)rumor_max((unsigned)cpus, 1);
}
