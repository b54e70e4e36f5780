/* Reads what `nsys export --type sqlite` makes of an Nsight Systems report. */
#pragma once

#include "tools/kprofctl/import/spool/spool.h"

/* Reads the input to its end. After a failure the spool is good for nothing. */
int nsys_read(struct input *input, struct spool *spool, struct failure *failure);
