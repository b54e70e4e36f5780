/* The records and statistics of one span. One thread at a time, until it is finished. */
#pragma once

#include "client-lib/buffer/record.h"
#include "client-lib/include/kprof_profiler.h"

/* The caller owns it. NULL: no memory. */
struct kprof_result *result_new(uint32_t max_records);
/* For its owner to fill in, but for the counts. */
struct kprof_summary *result_summary(struct kprof_result *result);
/* Copies the record, or counts it as lost. */
void result_add(struct kprof_result *result, const struct record *record);
void result_count_loss(struct kprof_result *result, Kprof__LossCause cause, uint64_t count);
/* Puts it in order. Nothing is added afterwards. */
void result_finish(struct kprof_result *result);
