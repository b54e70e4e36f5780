/* Reads the JSON that PyTorch's profiler (Kineto) writes. */
#pragma once

#include "tools/kprofctl/import/spool/spool.h"

/*
 * Reads the whole input into the spool. Returns 0, or a negative errno with the cause in `failure`;
 * the spool can then only be freed.
 */
int kineto_read(struct input *input, struct spool *spool, struct failure *failure);
