/*
 * The library's life in a process: start, identity, flush, fork and exit. Any thread may call
 * these. Those of the first group leave errno alone.
 */
#pragma once

#include "client-lib/process/settings.h"
#include "client-lib/process/switches.h"
#include "client-lib/process/tracer.h"
#include "proto/model/records.h"

void runtime_count_loss(Kprof__LossCause cause, uint64_t count);
/* Counts lost records that began from first_ns to last_ns. A last_ns of 0 stands for now. */
void runtime_count_loss_between(Kprof__LossCause cause, uint64_t count, uint64_t first_ns,
				uint64_t last_ns);

/* Whether the settings ask for that family, paused or not. */
bool runtime_is_tracing(enum family family);
/* Starts the sender thread unless it runs. After a failure, a later call tries again. */
int runtime_start(void);
/* -EBUSY: the sender thread has started. */
int runtime_configure(const struct options *options);
/* Each change starts a new source. */
int runtime_set_job(const char *job);
int runtime_set_rank(uint32_t rank);
int runtime_set_label(const char *key, const char *value);
void runtime_set_level(uint32_t level);
/* Tells the daemon what the records will lack. The text must last. */
void runtime_note_shortfall(const char *reason);
/* Returns its number. One is open at a time. */
uint32_t runtime_open_span(uint64_t from_ns);
void runtime_close_span(uint64_t to_ns);
/* Copies it. -EEXIST: that ordinal is known. */
int runtime_describe_device(const Kprof__Device *device);
/* Every source of the process sends these. Their texts must live as long as the process. */
void runtime_describe_versions(const Kprof__Versions *versions);
int runtime_flush(uint32_t timeout_ms);

/* For fork handlers: what a child leaves as it is stays reachable, and so is no leak to a checker.
 */
void runtime_keep_inherited(void *memory);

/*
 * The function of that name in a copy of this library that was loaded before this one, or NULL. An
 * injection passes its call on to it, so that the process stays one source.
 */
void *first_loaded_copy_find(const char *function);

/*
 * Call once the tracer's own libraries are up: it is then stopped at exit before they shut down.
 * A forked child has no tracer.
 */
void runtime_attach_tracer(const struct tracer *tracer);
