/* node/system/descriptors.h: file descriptors that are held in reserve, so that a node whose
 * connections have taken all the others can still save. Any thread. */
#pragma once

#include <sys/types.h>

void rumor_descriptors_reserve(void); /* Also raises the limit as far as is allowed. */
/* As open(2), but it draws on the reserve if need be. */
int rumor_descriptors_open(const char *path, int flags, mode_t mode);
void rumor_descriptors_refill(void); /* Call after closing one that came from the last. */
/* Frees half of the reserve, for the reading that goes with a last save. */
void rumor_descriptors_free_some(void);
