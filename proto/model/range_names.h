/* The counters that programs put into the names of ranges. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * Removes in place what PyTorch's emit_nvtx() adds to tell one call of an operator from the next:
 * seq, stashed seq, op_id and input_op_ids. Sizes stay. Returns the new length.
 */
size_t range_name_strip(char *name);
/* Returns a number that is equal for names that differ only in decimal or hexadecimal numbers. */
uint64_t range_name_family(const char *name);
