/*
 * Writes blocks and rollups durably. Only the writer thread may call these functions; queries use
 * snapshot.h. Time is passed in. A call that fails has rolled its
 * transaction back, and store_failure says why. The store stays usable.
 */
#pragma once

#include "daemon/store/format/batch.h"
#include "daemon/store/sqlite/file.h"
#include "daemon/store/write/age_clock.h"

#define STORE_MIN_DISK_BYTES (8U << 20)

struct store;

/* In each field, zero means no limit. */
struct retention {
	uint64_t max_disk_bytes;
	uint64_t records_ns;
	uint64_t minutes_ns;
	uint64_t hours_ns;
};

/*
 * Opens the store, and creates or migrates its tables if need be. It borrows the file, and the
 * caller owns *out. Returns -EPROTO for a file of a newer kprof, which is left untouched.
 */
int store_open(const struct store_file *file, const struct retention *retention,
	       struct store_time time, struct store **out, struct failure *failure);
/* Returns a store that is not open yet, for recovery_open, or NULL if memory runs out. */
struct store *store_new(const struct store_file *file, const struct retention *retention);
void store_free(struct store *store);
/* Sets the limits, which apply from the next transaction on. */
void store_set_retention(struct store *store, const struct retention *retention);
/* Copies the patterns of daemon/names/class_patterns.h, which the next transaction stores. */
void store_set_classes(struct store *store, const char *patterns);
/* Stores what has been set, in a transaction of its own. */
int store_save_settings(struct store *store, struct store_time now);
const struct failure *store_failure(const struct store *store);
/* Returns how far the wall clock has jumped since the last call. Ages have not followed it. */
int64_t store_take_clock_step_ns(struct store *store);

/* Begins a transaction. A full store first deletes as much as the last batches have added. */
int store_begin(struct store *store, struct store_time time);
/* Returns true once the transaction should be committed before any more is put in. */
bool store_is_full(struct store *store);
/* Commits the transaction. When this returns 0, all of it is synced to disk. */
int store_commit(struct store *store);
/* Rolls the transaction back for an error of the caller's, and returns that. */
int store_fail(struct store *store, int code);

/* This says how much of a source the store has. */
struct source_progress {
	uint64_t stored_batch;
	bool finished;
	/* Only store_connect sets the stored job. The caller frees it. */
	char *job;
	/* It says why a batch was not stored, or is NULL. The transaction goes on either way. */
	const char *refusal;
	/* These are set with `job`, if the source was there before. */
	bool has_rank;
	uint32_t rank;
};

typedef bool source_chooser(const Kprof__Source *source, const void *context);

/*
 * Does what store_connect does, for an import with a content id. It sets identity->source_id to
 * that of the source that Hello describes, and *by_content to whether that source has a content id.
 */
int store_connect_import(struct store *store, const Kprof__Hello *hello, struct identity *identity,
			 struct source_progress *progress, bool *by_content);
/* Notes a source's connection, and creates the source if it is new. It needs a transaction. */
int store_connect(struct store *store, const struct identity *identity,
		  struct source_progress *progress);
/* Stores a batch, unless its number is stored already. It needs a transaction, and borrows the
 * definitions until that ends. */
int store_append(struct store *store, const struct identity *identity, struct batch *batch,
		 struct source_progress *progress);
/*
 * Stores counts that came in no batch, unless the source has ended or the store has later ones. It
 * needs a transaction.
 */
int store_communicator(struct store *store, const struct identity *identity,
		       const Kprof__Communicator *communicator);
/* Notes that the connection has ended. It needs a transaction. */
int store_disconnect(struct store *store, const struct identity *identity);
/*
 * Hides the chosen sources at once, and leaves their deletion to store_apply_retention. A connected
 * source goes on with no records. It needs a transaction.
 */
int store_clear(struct store *store, source_chooser *chosen, const void *context,
		Kprof__Cleared *cleared);
/* Ends the warnings on what recoveries have lost, once all is cleared. It needs a transaction. */
int store_forget_losses(struct store *store);

/*
 * Adds a bounded number of new blocks to the rollups, in a transaction of its own. Returns 1 if
 * more are left. With nothing to do, it does not write.
 */
int store_fold(struct store *store, struct store_time time);
/*
 * Does what store_fold does, except that the statistics of many names may wait in memory for up to
 * a minute. Call it every few seconds.
 */
int store_fold_when_due(struct store *store, struct store_time time);
/*
 * Deletes a bounded part of what is too old, too much or cleared, and shrinks the file, in a
 * transaction of its own. Returns 1 if more may be left. With nothing to do, it does not write.
 */
int store_apply_retention(struct store *store, struct store_time time);
/*
 * Does a bounded part of the work on the summaries, in a transaction of its own. Unless `at_once`
 * is set, it waits for hours that may still change, and pauses after much work. Returns 1 if more
 * may be left. With nothing to do, it does not write.
 */
int store_summarize(struct store *store, struct store_time time, bool at_once);

/*
 * Finds steps in a bounded number of records that no late ones can join, in a transaction of its
 * own. Returns 1 if more are left. With nothing to do, it does not write.
 */
int store_find_steps(struct store *store, struct store_time time);
/* Returns whether so much waits in memory that store_find_steps should be called at once. */
bool store_steps_are_due(const struct store *store);
/* Returns the CPU time that finding steps has taken so far. Any thread may call it. */
uint64_t store_steps_cpu_ns(const struct store *store);
/*
 * Has the steps of the chosen programs found without waiting for late records. If `chosen` is NULL,
 * those are the programs that are not connected. It needs a transaction.
 */
int store_flush_steps(struct store *store, source_chooser *chosen, const void *context);
/*
 * Finds a bounded part of the steps of the chosen sources that have ended or were flushed. Returns
 * 1 if more are left. It needs a transaction.
 */
int store_settle_steps(struct store *store, source_chooser *chosen, const void *context);
/* Does what store_settle_steps does, for one source that has ended. */
int store_settle_steps_of(struct store *store, const struct identity *identity);
