/* Puts a hang into words, for `hang` and for `explain`. */
#pragma once

#include "tools/kprofctl/analysis/hang/hangs.h"

/* These are the values of the field `state`. */
extern const char *const hang_state_names[HANG_STATE_COUNT];

/* Appends whole sentences that say what the run does or did, and who is suspected. */
void hang_describe(struct buffer *out, const struct hang *hang);

/* Returns a sentence on what to do about a run that is silent, or NULL for any other. */
const char *hang_advice(const struct hang *hang);

/* Appends the `reason` of one process of a silent run, with no full stop. */
void hang_describe_process(struct buffer *out, const struct hang_run *run,
			   const struct hang_process *process);
