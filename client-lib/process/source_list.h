/*
 * The sources of this process, oldest first. New records go to the present source. A change of the
 * job, the rank or a label retires that one, and it stays in the list until the daemon has stored
 * its goodbye.
 */
#pragma once

#include "client-lib/process/source.h"

/* At most this many retired sources are connected at once. */
#define SOURCE_MAX_RETIRED_CONNECTIONS 8

/* These need the lock. */

/* Returns the identity that the next source gets. Retire the present one after changing it. */
struct identity *source_list_identity(void);
/*
 * Returns the present source, which is made if need be. A new one says hello at once, so that the
 * daemon knows of it however soon the process ends. Returns NULL if there is no memory for one, or
 * the list is closed.
 */
struct source *source_list_present(void);
/* Makes later records go to a new source. */
void source_list_retire_present(void);
/* Retires the present source for good, so that the process takes no more records. */
void source_list_close(void);
bool source_list_is_empty(void);
/* Opens a span in the present source and in any that begins before it closes. Returns its number.
 */
uint32_t source_list_open_span(uint64_t from_ns);
void source_list_close_span(uint64_t to_ns);
/* Closes the child's copies of the parent's sockets, and abandons the parent's sources. */
void source_list_after_fork(void);

/* Any thread may call these, with the lock or without. */

/* Returns the present source, or NULL if it has not been made. */
static inline struct source *source_list_peek_present(void)
{
	return chunk_present_source;
}

bool source_list_is_closed(void);
/* Counts lost records, which are attributed to the present source at its next batch. */
void source_list_count_loss(struct lost_records lost);
/* Returns whether there are losses that are not attributed to a source yet. */
bool source_list_has_losses(void);

/* Returns an empty chunk for the present source, or NULL if there is no room. Takes the lock. */
struct chunk *source_list_new_chunk(size_t capacity);

/* Only the sender thread may call the rest, without the lock. */

/* Returns the source after this one, or the oldest if given NULL, or NULL at the end. */
struct source *source_list_after(const struct source *source);
/* Gives the records of all queued chunks to their sources. */
void source_list_read_chunks(void);
/*
 * Queues all that the sources have to send, and returns whether every one succeeded. A retired
 * source sends its last batch once its last chunk has been read.
 */
bool source_list_seal(const struct tracing_status *status, enum seal seal);
/* Frees a source that is done. */
void source_list_remove(struct source *source);
