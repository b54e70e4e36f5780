/*
 * The one thread that writes the store. It gathers jobs into a transaction about once a second,
 * and folds and tidies in between. While the store fails, jobs wait and are tried again.
 * Any thread may call.
 */
#pragma once

#include "daemon/base/loop_queue.h"
#include "daemon/store/write/observer.h"
#include "daemon/store/write/store.h"

struct writer;

struct writer_job {
	/* Runs in a transaction, and again if that one fails. */
	int (*run)(struct writer_job *job, struct store *store);
	/* Posted when the job is over, in the order of submission. */
	struct loop_task done;
	/* The memory that it holds. */
	size_t bytes;
	bool urgent;
	/* Set by the writer. False only if the daemon stops while the store fails. */
	bool committed;
	struct writer_job *prev, *next;
};

/* Opens the store. Borrows the file, the observer, which may be NULL, and the loop queue. */
int writer_start(const struct store_file *file, const struct retention *retention,
		 const struct store_observer *observer, struct loop_queue *loop_queue,
		 struct writer **out, struct failure *failure);
/* Takes NULL. From now on jobs are committed at once, and given up if that fails. */
void writer_hurry(struct writer *writer);
/* Takes NULL. Call when no job is left. Folds, closes the store and frees the writer. */
int writer_finish(struct writer *writer, struct failure *failure);

void writer_submit(struct writer *writer, struct writer_job *job);
/* Runs a job alone, once, after those that wait, and waits for it. `done` is not used. */
int writer_call(struct writer *writer, struct writer_job *job, struct failure *failure);

void writer_set_retention(struct writer *writer, const struct retention *retention);

struct writer_state {
	uint64_t max_disk_bytes;
	/* Why nothing is being stored just now. */
	struct failure failure;
};

struct writer_state writer_state(struct writer *writer);
