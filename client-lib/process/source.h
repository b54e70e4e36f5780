/* The stream of one identity. A process has several while earlier ones wait to be stored. */
#pragma once

#include <stdatomic.h>

#include "client-lib/buffer/loss_counter.h"
#include "client-lib/process/tracer.h"
#include "client-lib/sender/sender.h"

struct source {
	/* Changed under the lock. Only the sender thread removes a source. */
	struct source *prev;
	struct source *next;
	/* Those not yet delivered. Raised under the lock, and only for the present source. */
	atomic_size_t chunks;
	/* Not yet told to the sender. */
	struct loss_counter lost;
	uint64_t began_ns;
	/* Those whose ends the sender has not been told, oldest first. They need the lock. */
	struct span *spans;

	/* The rest belongs to the sender thread. */
	Kprof__Hello *hello;
	/* Set under the lock, for the sake of fork. */
	struct sender *sender;
	size_t budgeted_bytes;
	size_t devices_sent;
	unsigned version_changes_sent;
	struct tracing_status status_sent;
	/* What a flush in progress waits for. */
	uint64_t awaited_batch;
	bool said_goodbye;
	bool connected;
	/* After the daemon refused it, a source starts over under a new id, ever more slowly. */
	unsigned refusals;
	uint64_t resting_until_ns;
};

/* How many retired sources are connected at once. */
#define SOURCE_MAX_RETIRED_CONNECTIONS 8

/*
 * Made if need be. A new one says hello at once, without waiting, so that the daemon knows of it
 * however soon the process ends. NULL: no memory, or the process is ending. Needs the lock.
 */
struct source *source_present(void);
/*
 * Sends the hello, and the status unless it is NULL, without waiting. Needs the lock, and a source
 * that the sender thread cannot have seen.
 */
void source_announce(struct source *source, const struct tracing_status *status);
/* Later records go to a new source. Needs the lock. */
void source_retire_present(void);
/* For the process's open span. These need the lock. */
void source_open_span(struct source *source);
void source_close_span(struct source *source, uint64_t to_ns);

/* The rest is for the sender thread, without the lock. */

/* The oldest if given NULL. */
struct source *source_after(const struct source *source);
/* Made if need be. NULL: no memory. */
struct sender *source_sender(struct source *source);
/* Brings the cap's account up to date with what the sender holds. */
void source_update_budget(struct source *source);
/* Queues all there is to send. A retired source says goodbye once its last chunk is in. */
int source_seal(struct source *source, const struct tracing_status *status, enum seal seal);
void source_poll(struct source *source, int timeout_ms);
/* No daemon listens, or it has just refused this source. */
bool source_is_cut_off(const struct source *source);
/* Frees a source whose goodbye is stored. Returns whether it did. */
bool source_remove_if_done(struct source *source);
