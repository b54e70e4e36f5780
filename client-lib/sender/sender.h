/*
 * One source's stream to the daemon: it interns names, builds numbered batches, keeps them until
 * they are acknowledged, and sends them again after a reconnect. Only one thread may use a
 * sender at a time.
 *
 * A live sender never waits: with no room it drops records and counts them, and its owner calls
 * sender_seal and sender_poll regularly. A blocking sender, for imports, waits for room instead.
 * Its batches depend only on the calls made, so an interrupted import that makes the same calls
 * again sends just the batches that the daemon lacks:
 *
 *     sender_new, sender_wait_welcome, sender_add..., sender_seal(SEAL_GOODBYE), sender_wait_stored
 */
#pragma once

#include "client-lib/include/kprof.h"
#include "client-lib/sender/dictionary.h"
#include "client-lib/sender/loss_ledger.h"
#include "proto/model/records.h"

struct sender;
struct shared_counts;

struct sender_options {
	/* This is the folder of the daemon's sockets. The text is copied. */
	const char *dir;
	/* This much may wait for an acknowledgement. The queue can pass it by a few batches. */
	size_t max_queued_bytes;
	bool blocking;
	/* A wait ends with -ETIMEDOUT after this long without progress. */
	unsigned patience_ms;
};

/* Copies the hello and does not connect yet. The caller owns *out. */
int sender_new(const struct sender_options *options, const Kprof__Hello *hello,
	       struct sender **out);
/* Closes the connection. What was not stored is lost. */
void sender_free(struct sender *sender);

/*
 * Adds a record. values[COLUMN_SHAPE] is ignored, and what is not known is VALUE_UNKNOWN or
 * &shape_none. Impossible times count as LOSS_INVALID, and a name, category or device over its
 * limit as LOSS_LIMIT. A live sender counts any other failure as LOSS_BUFFER_FULL and returns 0,
 * but only returns it for a kind that does not count in `records`.
 */
int sender_add(struct sender *sender, struct name *name, const struct shape *shape,
	       const uint64_t values[COLUMN_COUNT]);
/* Adds a record as sender_add does, with up to LIMIT_BATCH_METRICS values of different names. */
int sender_add_measured(struct sender *sender, struct name *name, const struct shape *shape,
			const uint64_t values[COLUMN_COUNT], const struct kprof_metric *metrics,
			size_t metric_count);
/* Counts records that began at time_ns. A time that is not possible stands for now. */
void sender_add_loss(struct sender *sender, Kprof__LossCause cause, uint64_t count,
		     uint64_t time_ns);
/* Counts records whose times are known only roughly. Coverage shows a gap if minutes differ. */
void sender_add_lost_records(struct sender *sender, struct lost_records lost);

/*
 * The fast path is for a live sender's records that have no metrics, and valid times and devices.
 * The caller keeps the number of each name and shape, and appends to the open batches itself. That
 * saves over a quarter of the library's time for a CUPTI record, and sends the same bytes.
 */

/* Start it as zeros. The value is valid while the generation equals that of the fast path. */
struct shape_number {
	uint64_t generation;
	uint64_t value;
};

/* It is valid until the next call on the sender other than sender_number. */
struct sender_fast_path {
	/*
	 * It is the dictionary's generation. While the dictionary is empty or the queue is full it
	 * is UINT64_MAX, which no shape_number has.
	 */
	uint64_t generation;
	/* These are the open batches, one for each family. */
	struct records *open;
};

struct sender_fast_path sender_get_fast_path(struct sender *sender);
/*
 * Looks up the number of this name and shape. It leaves *number as it is if the batch, the queue or
 * the dictionary is full, or the name is over a limit; sender_add handles those cases.
 */
void sender_number(struct sender *sender, struct name *name, const struct shape *shape,
		   struct shape_number *number);

/*
 * Appends a record whose values[COLUMN_SHAPE] is a valid number. Returns false if it could not, and
 * the caller then uses sender_add.
 */
static inline bool sender_append(struct records *open, const uint64_t values[COLUMN_COUNT])
{
	size_t row = open->count;
	if (row == open->capacity || open->metric_count)
		return false;
#pragma GCC unroll 16
	for (int column = 0; column < COLUMN_COUNT; column++) {
		if (open->columns[column])
			open->columns[column][row] = values[column];
		else if (values[column] != VALUE_UNKNOWN)
			return false;
	}
	open->count = row + 1;
	return true;
}

/* Copies the device, which goes with the next batch. Returns -ENOBUFS while there is no room. */
int sender_add_device(struct sender *sender, const Kprof__Device *device);
/* Adds a change of state. The reason is copied, and cut to its limit. It may be NULL. */
int sender_add_state(struct sender *sender, Kprof__TracingState state, uint64_t time_ns,
		     const char *reason);
/* Copies the versions, which go with the next batch. */
int sender_set_versions(struct sender *sender, const Kprof__Versions *versions);
/* Adds a span, whose to_ns is 0 while it is open. Returns -ENOBUFS while there is no room. */
int sender_add_span(struct sender *sender, uint32_t number, uint64_t from_ns, uint64_t to_ns);
/* Adds the time of a call of kprof_step(). Returns -ENOBUFS while there is no room. */
int sender_add_step_mark(struct sender *sender, uint64_t time_ns);
/* Copies a communicator's latest counts. Returns -ENOBUFS while there is no room. */
int sender_set_communicator(struct sender *sender, const Kprof__Communicator *communicator);
/*
 * Returns the memory that the daemon has shared since the last call, in answer to communicators, or
 * NULL. The caller unmaps it.
 */
struct shared_counts *sender_take_shared_counts(struct sender *sender);

/* To seal is to close the open batches, number them, and queue them to be sent. */
enum seal {
	SEAL_PLAIN,
	SEAL_FLUSH, /* The daemon commits at once. */
	/* This is the last batch, which marks a clean exit. The daemon commits it at once. */
	SEAL_GOODBYE,
};

/* Queues all that was added. After a failure nothing is lost, and the call can be repeated. */
int sender_seal(struct sender *sender, enum seal seal);

/*
 * Connects if it is time to try, then sends and receives what it can, waiting at most timeout_ms
 * for the socket. Fails only once the daemon has refused the source for good: see sender_error.
 */
int sender_poll(struct sender *sender, int timeout_ms);
/* Has the next sender_poll try to connect, however recent the last try was. */
void sender_reconnect_now(struct sender *sender);

struct sender_welcome {
	uint64_t stored_batch;
	/* The daemon has the whole source already. */
	bool finished;
	/* The source has a content id, so release 0.1.0 did not begin it. */
	bool by_content;
	/* It is the rank of a source that was there before, or VALUE_UNKNOWN. */
	uint64_t rank;
	/* It is the job as stored, or NULL. It lives until the next call on the sender. */
	const char *job;
};

/* Waits for the daemon's answer to the hello. It fails at once if no daemon is there. */
int sender_wait_welcome(struct sender *sender, struct sender_welcome *welcome);
/* Waits until every sealed batch is on the daemon's disk. */
int sender_wait_stored(struct sender *sender);
/*
 * Returns why the daemon refused or could not be reached, in its own words if it gave any, or NULL.
 */
const char *sender_error(const struct sender *sender);

struct sender_progress {
	bool connected;
	/* The last try found no daemon, rather than a busy one. */
	bool absent;
	/* The socket has not yet taken all that is queued. */
	bool writing;
	/* The sealed batches had this many kernels, copies and memsets. */
	uint64_t gpu_records;
	uint64_t sealed_batch;
	uint64_t stored_batch;
	size_t queued_bytes;
};

struct sender_progress sender_progress(const struct sender *sender);
/* Returns the number of records, lost ones included, that the daemon has not acknowledged. */
uint64_t sender_unstored_records(const struct sender *sender);
/* Returns the earliest start among the unacknowledged records, or UINT64_MAX if there are none. */
uint64_t sender_unstored_since_ns(const struct sender *sender);

/*
 * Sets *excluded to whether the daemon's policy leaves this source out, if the daemon has said so
 * since the last call. Otherwise it leaves *excluded alone.
 */
void sender_take_verdict(struct sender *sender, bool *excluded);

/* An order is a pause, a resume, a flush or a new verdict that the daemon sends to this source. */
struct order {
	uint64_t id;
	Kprof__Action action;
	uint64_t duration_ns; /* It is 0 for a pause with no end. */
	bool force;
};

/* Takes the oldest order that sender_poll has received. Returns false if there is none. */
bool sender_next_order(struct sender *sender, struct order *order);
/* Queues the answer behind the batches that are sealed. */
int sender_answer_order(struct sender *sender, const Kprof__OrderDone *done);

/* Closes a forked child's copy of the socket, and touches nothing else. */
void sender_disown(struct sender *sender);
