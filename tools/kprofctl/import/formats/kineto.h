/* Reads the JSON that PyTorch's profiler (Kineto) writes. */
#pragma once

#include "tools/kprofctl/import/spool/spool.h"

/* Reads the input to its end. After a failure the spool is good for nothing. */
int kineto_read(struct input *input, struct spool *spool, struct failure *failure);
