/* The records and statistics of one span. Only one thread may use a result until it is finished. */
#pragma once

#include "client-lib/buffer/record.h"
#include "client-lib/include/kprof_profiler.h"

/* Returns an empty result, which the caller owns, or NULL if there is no memory. */
struct kprof_result *result_new(uint32_t max_records);
/* Returns the summary, in which the result's owner sets every field except the counts. */
struct kprof_summary *result_summary(struct kprof_result *result);
/* Copies the record, or counts it as lost. */
void result_add(struct kprof_result *result, const struct record *record);
void result_count_loss(struct kprof_result *result, Kprof__LossCause cause, uint64_t count);
/* Sorts the kernels and the records. Nothing may be added afterwards. */
void result_finish(struct kprof_result *result);
