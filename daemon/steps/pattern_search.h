/* Looks for the pattern of a step in a run of kernels. */
#pragma once

#include "daemon/steps/pattern.h"

/* No model has this many layers or passes in a step, so a longer series of pieces is of steps. */
#define PATTERN_LONG_SERIES 256

/*
 * Searches the kernels from `from` up to `to`, and changes the comparer's pattern. Returns 1 and
 * sets *pattern if they hold steps, and otherwise 0 or -ENOMEM.
 */
int pattern_search(struct comparer *comparer, size_t from, size_t to, struct pattern *pattern);
