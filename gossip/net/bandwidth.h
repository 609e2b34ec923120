/* gossip/net/bandwidth.h: a rate as people write it. Any thread, and any locale. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Bits a second, as in "20M", "20Mbit/s" and "20 Mbps"; or with a capital B bytes, as in "2.5MB/s".
 * From 100 kbit/s, which leaves room beside the probes, to 1 Tbit/s. */
rumor_status rumor_bandwidth_parse(const char *text, uint64_t *bytes_per_s, rumor_error *err);
