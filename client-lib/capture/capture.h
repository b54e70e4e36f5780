/* The open span, which takes a copy of the records that start in it. */
#pragma once

#include "client-lib/buffer/record.h"
#include "client-lib/include/kprof_profiler.h"

/* Any thread. These leave errno alone, and do nothing while no span is open. */
bool capture_is_open(void);
void capture_add(const struct record *record);
/* Takes a record that began at `began_ns` on the steady clock. With 0, its own start counts. */
void capture_add_timed(const struct record *record, uint64_t began_ns);
void capture_count_loss(Kprof__LossCause cause, uint64_t count);
/* The first one stays. The text must last. */
void capture_warn(const char *warning);

/* For the profiler, in this order. */

/* Takes an empty result. */
void capture_open(struct kprof_result *result);
/* The span ends now, but records that started in it are still taken. */
void capture_end(void);
/* Gives the result back, finished. */
struct kprof_result *capture_close(void);
/* In a forked child. */
void capture_after_fork(void);
