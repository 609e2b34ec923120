/* model/compute/cpu/cpus.h: how many CPUs a process's control groups allow it. Any thread. */
#pragma once

/* `membership` is a file like /proc/self/cgroup and `mount` a folder like /sys/fs/cgroup. Returns
 * the tightest quota of the groups and their ancestors, in CPUs, or infinity if there is none. */
double rumor_cgroup_cpus(const char *membership, const char *mount);
