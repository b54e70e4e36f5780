/* Says what an answer rests on and what is missing from it, as JSON and in words. */
#pragma once

#include "proto/control.pb-c.h"
#include "proto/util/buffer.h"

/* Appends the object that every JSON answer has under "coverage". */
void coverage_append_json(struct buffer *out, const Kprof__Coverage *coverage);

/* Appends one sentence on the sources, the times and the losses. It leaves out the warnings. */
void coverage_describe(struct buffer *out, const Kprof__Coverage *coverage);

/* Returns whether valid records are known to have been dropped. */
bool coverage_has_dropped(const Kprof__Coverage *coverage);

/* Returns whether records were lost, or may have been. */
bool coverage_has_losses(const Kprof__Coverage *coverage);

/* Prints the warnings on stderr, after coverage_describe's sentence if records were lost. */
void coverage_print_notes(const Kprof__Coverage *coverage);
