/* Reads what `nsys export --type sqlite` makes of an Nsight Systems report. */
#pragma once

#include "tools/kprofctl/import/spool/spool.h"

/*
 * Reads the whole input into the spool. Returns 0, or a negative errno with the cause in `failure`;
 * the spool can then only be freed.
 */
int nsys_read(struct input *input, struct spool *spool, struct failure *failure);
