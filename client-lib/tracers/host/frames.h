/*
 * What is open on the calling thread: ranges, and kernels that are timed on the host. Each instant
 * is the self time of the open range that began last. Nothing here changes errno.
 */
#pragma once

#include "client-lib/capture/dispatch.h"
#include "client-lib/include/kprof_profiler.h"

/* Who wants a range of that level from that tracer just now. */
unsigned frames_audiences(enum kprof_tracers tracer, uint32_t level);
/* The same for a profiler's tracer: from now on, and up to that level; or no longer. */
void frames_start_profiling(enum kprof_tracers tracer, uint32_t level);
void frames_stop_profiling(enum kprof_tracers tracer);

/*
 * An end closes the last begin of the same owner, which is any address. A begin with no audience
 * only holds its place. Both return how many others that owner has open, or a negative errno.
 */
int frames_begin(const void *owner, const struct record *record, unsigned audiences);
int frames_end(const void *owner);
/* The same for kprof_range_begin and kprof_range_end, with their results. No category: -EINVAL. */
int frames_begin_range(const char *name, const char *category, uint32_t level);
int frames_end_range(void);
/* Renames what frames_end would close. It keeps its name if the new one cannot be stored. */
void frames_rename(const void *owner, const char *name);

/* Records a range that has its times, as a child of the open one. */
int frames_add_child(const struct record *record, unsigned audiences);
/*
 * Passes on a finished record, as dispatch_record does. `began_ns` is its start on the steady
 * clock, or 0 if the library did not time it.
 */
int frames_dispatch(const struct record *record, unsigned audiences, uint64_t began_ns);
int frames_add_metric(const struct kprof_metric *metric);
/* The system's id of the calling thread. */
uint64_t frames_thread(void);
