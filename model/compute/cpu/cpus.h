/* model/compute/cpu/cpus.h: how many CPUs a process may use. Any thread. */
#pragma once

/* `membership` is a file like /proc/self/cgroup and `mount` a folder like /sys/fs/cgroup. Returns
 * the tightest quota of the groups and their ancestors, in CPUs, or infinity if there is none. */
double rumor_cgroup_cpus(const char *membership, const char *mount);

/* The CPUs that this process may use, by its affinity and its cgroup's quota. */
unsigned rumor_usable_cpus(void);
