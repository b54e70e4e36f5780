/*
 * The one thread that writes the store. It gathers jobs into a transaction about once a second, and
 * folds and deletes in between. While the store fails, jobs wait and are tried again. Any other
 * thread may call these functions.
 */
#pragma once

#include "daemon/base/loop_queue.h"
#include "daemon/store/write/observer.h"
#include "daemon/store/write/store.h"

struct writer;

struct writer_job {
	/*
	 * It is called in a transaction on the writer thread, and again if that transaction fails.
	 */
	int (*run)(struct writer_job *job, struct store *store);
	/* It is posted to the loop when the job is over. Jobs end in the order of submission. */
	struct loop_task done;
	/* The job holds this much memory. */
	size_t bytes;
	/* An urgent job is committed without waiting for others. */
	bool urgent;
	/* The writer sets this. It is false only if the daemon stops while the store fails. */
	bool committed;
	struct writer_job *prev, *next;
};

/*
 * Opens the store and starts the thread. It borrows the file, the loop queue and the observer,
 * which may be NULL. If `class_patterns` is NULL, the store keeps its own. The caller owns *out.
 */
int writer_start(const struct store_file *file, const struct retention *retention,
		 const char *class_patterns, const struct store_observer *observer,
		 struct loop_queue *loop_queue, struct writer **out, struct failure *failure);
/* Has all jobs from now on committed at once, and given up if that fails. `writer` may be NULL. */
void writer_hurry(struct writer *writer);
/*
 * Folds what is left, closes the store and frees the writer, which may be NULL. No job may be
 * waiting. Returns an error if jobs were given up.
 */
int writer_finish(struct writer *writer, struct failure *failure);

/* Queues a job, which is borrowed until its `done` is delivered. */
void writer_submit(struct writer *writer, struct writer_job *job);
/*
 * Runs a job once, in a transaction of its own after the queued jobs, and waits for it. The job's
 * `done` is not used.
 */
int writer_call(struct writer *writer, struct writer_job *job, struct failure *failure);
/* Waits until the writer has dealt with any damage that was seen, or with a file that has gone. */
int writer_await_recovery(struct writer *writer, struct failure *failure);

void writer_set_retention(struct writer *writer, const struct retention *retention);
/* Copies the patterns of daemon/names/class_patterns.h, which the store gets soon after. */
void writer_set_classes(struct writer *writer, const char *patterns);

struct writer_state {
	uint64_t max_disk_bytes;
	/* It says why nothing is being stored just now. Its code is 0 while writing works. */
	struct failure failure;
	/* The oldest job that is not committed has waited this long. It is 0 if there is none. */
	uint64_t wait_ns;
	/* Finding steps and their idle causes has taken this much CPU time. */
	uint64_t steps_cpu_ns;
};

struct writer_state writer_state(struct writer *writer);
