/*
 * Recognises a job whose ranks are the stages of a pipeline. Stages wait for each other even if all
 * are equally fast, and that time is called the bubble.
 */
#pragma once

#include "tools/kprofctl/analysis/explain/account.h"

#define ADVICE_ON_BUBBLE "use more microbatches or an interleaved schedule"

/*
 * These run as finders, but add no finding. The first sets account->is_pipeline and
 * account->waits_in_sends, and the second mentions the time that was set aside.
 */
int find_pipeline(struct account *account);
int note_bubble(struct account *account);

/* Returns the part of the time in which the stages mostly wait for each other. */
enum time_part pipeline_waiting_part(const struct account *account);

/*
 * If stragglers slow the job, takes what is left of a part in which stages wait, and returns true.
 * That time is then no finding: their delays widen the bubble, so its own cost cannot be told.
 */
bool pipeline_set_bubble_aside(struct account *account, enum time_part part);

/* Returns a space and a static sentence on what else may look like a bubble, or "". */
const char *pipeline_other_cause(const struct account *account);
