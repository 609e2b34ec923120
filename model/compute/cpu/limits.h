/* model/compute/cpu/limits.h: how many CPUs and how much memory a process may use. Any thread. */
#pragma once

#include <stdint.h>

/* `membership` is a file like /proc/self/cgroup and `mount` a folder like /sys/fs/cgroup. Returns
 * the tightest quota of the groups and their ancestors, in CPUs, or infinity if there is none. */
double rumor_cgroup_cpus(const char *membership, const char *mount);
double rumor_cgroup_bytes(const char *membership, const char *mount); /* Likewise, of memory. */

/* The CPUs that this process may use, by its affinity and its cgroup's quota. */
unsigned rumor_usable_cpus(void);
/* The memory that it may fill: what the machine has available, within its cgroup's limit and those
 * of `ulimit -m` and `-v`. */
uint64_t rumor_usable_bytes(void);
