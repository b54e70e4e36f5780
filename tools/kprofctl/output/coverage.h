/* What an answer rests on and what is missing from it, as JSON and in words. */
#pragma once

#include "proto/control.pb-c.h"
#include "proto/util/buffer.h"

void coverage_append_json(struct buffer *out, const Kprof__Coverage *coverage);
/* One sentence on the sources, the times and the losses. Warnings are not part of it. */
void coverage_describe(struct buffer *out, const Kprof__Coverage *coverage);
/* Whether records were lost, or may have been. */
bool coverage_has_gaps(const Kprof__Coverage *coverage);
/* Puts on stderr what must not be missed: that sentence if anything was lost, and the warnings. */
void coverage_print_notes(const Kprof__Coverage *coverage);
