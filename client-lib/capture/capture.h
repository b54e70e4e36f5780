/* Copies the records that start in the profiler object's open span into its result. */
#pragma once

#include "client-lib/buffer/record.h"
#include "client-lib/include/kprof_profiler.h"

/*
 * Any thread may call the next five. They leave errno alone, and do nothing while no span is open.
 */
bool capture_is_open(void);
void capture_add(const struct record *record);
/* Takes a record that began at `began_ns` on the steady clock. With 0, its own start counts. */
void capture_add_timed(const struct record *record, uint64_t began_ns);
void capture_count_loss(Kprof__LossCause cause, uint64_t count);
/* Sets the result's warning, unless it has one. The text must live as long as the process. */
void capture_warn(const char *warning);

/*
 * Only the profiler object calls the rest. It opens, ends and closes each span, in that sequence.
 */

/* Opens a span now. Its records go into `result`, which must be empty. */
void capture_open(struct kprof_result *result);
/* The span ends now, but records that started in it are still taken. */
void capture_end(void);
/* Stops taking records, and returns the finished result, which the caller owns. */
struct kprof_result *capture_close(void);
/* Abandons the parent's span in a forked child. */
void capture_after_fork(void);
