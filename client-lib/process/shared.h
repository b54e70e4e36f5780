/* What the program's threads and the sender thread share. Only this folder uses it. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "client-lib/base/backoff.h"
#include "client-lib/buffer/loss_counter.h"
#include "client-lib/process/identity.h"
#include "client-lib/process/settings.h"
#include "client-lib/process/tracer.h"
#include "proto/model/records.h"

enum ending {
	ENDING_NONE,
	ENDING_TRACER,  /* the tracer takes its last records */
	ENDING_GOODBYE, /* all sources end */
};

/* What a forked child starts afresh. Whatever is not atomic needs the lock. */
struct process {
	/* The settings are fixed from then on, and can be read without the lock. */
	atomic_bool loaded;
	/* Of the families that are being recorded now. */
	atomic_uint recording;
	/* 0 unless it is paused. */
	atomic_uint_fast64_t paused_since_ns;
	atomic_bool started;
	/* Takes no more records. */
	atomic_bool closed;
	pid_t pid;
	const struct tracer *tracer;
	/* These space out the tries to start the thread, and to allocate for a record. */
	struct backoff start_backoff;
	struct backoff memory_backoff;
	/* What the tracer last said of CUPTI and the driver, and how often it has. */
	Kprof__Versions versions;
	unsigned version_changes;

	/* Oldest first. */
	struct source *sources;
	/* The one with the present identity, or NULL until it is needed. */
	struct source *_Atomic source;
	struct recorder *recorders;
	/* Those that their threads are done with, oldest first. */
	struct chunk *chunks;
	size_t waiting_bytes;
	atomic_uint_fast64_t queued_chunk_count;
	/* Emptied ones of the largest size, which still count against the cap. */
	struct chunk *spare_chunks;
	atomic_size_t spare_count;
	/* All that counts against the cap. */
	atomic_size_t held_bytes;
	/* Not yet put down to a source. */
	struct loss_counter lost;

	/* The profiler's. A source that begins while it is open gets it too. */
	uint32_t span_count;
	bool span_open;
	uint64_t span_from_ns;

	/* Flushes are numbered. The answers are the last that succeeded, and that failed. */
	uint64_t flush_asked;
	uint64_t flush_stored;
	uint64_t flush_failed;
	enum ending ending_asked;
	enum ending ending_done;
	uint64_t exit_waited_ns;
	/* When the sender thread called the tracer with no daemon there. 0 once it is back. */
	atomic_uint_fast64_t needless_call_ns;
	/* The sender thread has work that should not wait for its timer. */
	bool woken;
	/* See early_send.h. Both are written under the lock. */
	atomic_bool early_send_listening;
	atomic_bool early_send_requested;
};

struct shared {
	/* Never held across a wait for the daemon or a call into a tracer. */
	pthread_mutex_t lock;
	pthread_cond_t work;
	pthread_cond_t answer;
	struct options chosen;
	struct settings settings;
	struct identity identity;
	/* The one that kprof_level_set chose, or else that of the settings. */
	_Atomic uint32_t level;
	bool level_chosen;
	/* What is known to be missing from the records, or NULL. */
	const char *_Atomic shortfall;
	/* In the order described. They never change. */
	size_t device_count;
	Kprof__Device *devices[LIMIT_DEVICES];
	struct process process;
};

extern __attribute__((visibility("hidden"))) struct shared shared;

/* Makes the conditions, which use the steady clock. */
void shared_init(void);
void shared_lock(void);
void shared_unlock(void);
/* Like malloc, but after repeated failures it fails without a try for a while. */
void *shared_allocate(size_t bytes);
/* These need the lock. A wait returns false once the deadline has passed. */
bool shared_wait(pthread_cond_t *condition, uint64_t deadline_ns);
void shared_wake(void);
/* Takes that much of the cap, if it is there. */
bool shared_reserve(size_t bytes);
