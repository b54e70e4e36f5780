/* Makes forms of a kernel's name that stay the same from one run or profiler to the next. */
#pragma once

#include "proto/util/buffer.h"

/* Appends a form in which Nsight's and libiberty's spellings of one kernel are equal. */
void name_forms_neutral(struct buffer *out, const char *name);

/*
 * Removes from a neutral form the hash with which code generators end a kernel's name. Returns
 * whether there was one.
 */
bool name_forms_drop_hash(struct buffer *neutral);

/*
 * Appends a neutral form without the _12 or .12 by which compilers number the kernels that they
 * generate. Returns that number plus one, or 0 if there is none.
 */
uint64_t name_forms_family(struct buffer *out, const char *neutral);
