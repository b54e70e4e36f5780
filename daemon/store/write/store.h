/*
 * Durable home of blocks and rollups. Writer thread only; queries use snapshot.h.
 *
 * Time is passed in, as wall-clock nanoseconds. A call that fails has rolled its transaction
 * back, and store_failure says why. The store stays usable.
 */
#pragma once

#include "daemon/store/format/batch.h"
#include "daemon/store/sqlite/file.h"

#define STORE_MIN_DISK_BYTES (8U << 20)

struct store;

/* Zero means no limit. */
struct retention {
	uint64_t max_disk_bytes;
	uint64_t records_ns;
	uint64_t minutes_ns;
	uint64_t hours_ns;
};

/* Borrows the file. The caller owns *out. */
int store_open(const struct store_file *file, const struct retention *retention, uint64_t now_ns,
	       struct store **out, struct failure *failure);
void store_free(struct store *store);
void store_set_retention(struct store *store, const struct retention *retention);
const struct failure *store_failure(const struct store *store);

/* First deletes whatever must go so that the transaction will fit under max_disk. */
int store_begin(struct store *store, uint64_t now_ns);
/* True once the transaction should be committed before any more is put in. */
bool store_is_full(struct store *store);
/* When this returns 0, all of the transaction is synced to disk. */
int store_commit(struct store *store);

/* What the store has of a source. */
struct source_progress {
	uint64_t stored_batch;
	bool finished;
	/* Set by store_connect only. The caller frees it. */
	char *job;
	/* Why a batch was not stored, or NULL. It does not spoil the transaction. */
	const char *refusal;
};

typedef bool source_chooser(const Kprof__Source *source, const void *context);

/* These four need a transaction. */
int store_connect(struct store *store, const struct identity *identity,
		  struct source_progress *progress);
int store_append(struct store *store, const struct identity *identity, struct batch *batch,
		 struct source_progress *progress);
/* The connection has ended. */
int store_disconnect(struct store *store, const struct identity *identity);
/* Hides the chosen sources at once; store_apply_retention deletes them. One that is connected goes
 * on, empty.
 */
int store_clear(struct store *store, source_chooser *chosen, const void *context,
		Kprof__Cleared *cleared);

/*
 * These two do a bounded step in a transaction of their own, and return 1 if more is left.
 * store_fold adds new blocks to the rollups. store_apply_retention deletes what is too old or was
 * cleared, and gives free pages back. With nothing to do, neither writes.
 */
int store_fold(struct store *store, uint64_t now_ns);
int store_apply_retention(struct store *store, uint64_t now_ns);
