/* tests/gpu/probe.h: what the parts of gpu_probe share. */
#pragma once

#include "tests/model/fixtures.h"

/* Ends the process with the error's message and code, as `rumor` would. */
void must(rumor_status status, const rumor_error *err);
int probe_gossip(const char *device);
int probe_steering(const char *name);
