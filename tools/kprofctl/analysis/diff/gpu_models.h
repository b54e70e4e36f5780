/* Tells whether two runs were on different kinds of GPU. */
#pragma once

#include "proto/util/buffer.h"
#include "tools/kprofctl/analysis/diff/sides.h"

/* Appends a sentence and returns true if the GPUs are known to differ. */
bool gpu_models_differ(const struct diff_sides *sides, struct buffer *sentence);
