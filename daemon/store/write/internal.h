/* What the writing half of the store shares among its files. Errors stick in store->db. */
#pragma once

#include "daemon/names/class_patterns.h"
#include "daemon/store/format/block_parts.h"
#include "daemon/store/format/codec.h"
#include "daemon/store/recovery/file_watch.h"
#include "daemon/store/sqlite/db.h"
#include "daemon/store/write/observer.h"
#include "daemon/store/write/store.h"

/* In place of a uid, this stands for all users. */
#define ANY_USER (-1)
/* A period with its busy rollups, and a rollup beside its data, take about this much of the file.
 */
#define PERIOD_ROW_BYTES 256
#define ROLLUP_ROW_BYTES 32

#define DELETED_NAME_COUNTERS 4096

struct store {
	const struct store_file *file;
	/* Its handle is NULL while the file cannot be opened, and `failure` then says why. */
	struct db db;
	struct file_watch watch;
	struct retention retention;
	struct failure failure;
	struct codec codec;
	struct buffer encoded;
	/* The present transaction began at this wall-clock time. */
	uint64_t now_ns;
	/* Arrivals are noted by this clock, and never by the wall clock. */
	struct age_clock clock;
	/* By that clock, the first transaction began at this time. */
	uint64_t opened_ns;
	/* room.c explains the ceiling, which had the second value before the last fold. */
	uint64_t ceiling_pages;
	uint64_t fold_ceiling_pages;
	/* It rises whenever the file may have changed unseen: by a rollback, or another writer. */
	uint64_t epoch;
	/* Each counts the deleted names whose ids have one remainder. */
	uint64_t deleted_names[DELETED_NAME_COUNTERS];
	/* By the store's clock, unused names wait for the next fold until this time. */
	uint64_t names_wait_until_ns;
	int64_t data_version;
	/* These hold the records of this transaction that are not in the blocks table yet. */
	struct open_block *open_blocks;
	struct fold *fold;
	struct observation observation;
	/* This is the search for steps' memory, which may be NULL, and its CPU time so far. */
	struct step_memory *steps;
	_Atomic uint64_t steps_cpu_ns;
	/* These are the records and results of the search ahead. It may be NULL. */
	struct ahead *ahead;
	/* These are the summaries that are being made. It may be NULL. */
	struct draft *draft;
	/* Whether a round of that work is under way, and the steady time at which all is paid for.
	 */
	bool summarizing;
	uint64_t summaries_paid_ns;
	/* The next transaction must apply new limits, and end the connections of a dead daemon. */
	bool retention_changed;
	bool connections_stale;
	/* The file has these patterns, or with writes_classes gets them in the next transaction.
	 */
	char class_patterns[CLASS_PATTERNS_BYTES];
	bool writes_classes;
};

/* Returns whether a transaction has begun. After an error SQLite may have ended it by itself. */
static inline bool store_in_transaction(const struct store *store)
{
	return store->db.failure.code || !sqlite3_get_autocommit(store->db.handle);
}

/*
 * Opens the store's connection, and releases the setup lock. With `keep_connections` the sources
 * that the file calls connected stay so. After a failure the connection is left as it is.
 */
int store_attach(struct store *store, struct store_time time, bool keep_connections);
/* Closes the connection, and neither checkpoints nor deletes the WAL. */
void store_detach(struct store *store);
/* Reports in *failure why the store could not be opened, and returns the code. */
int store_explain_open(const struct store *store, const struct failure *cause,
		       struct failure *failure);

/* Returns the sticky error, after rolling the transaction back if there is one. */
int store_checked(struct store *store);

/* Returns the part of max_disk that is set aside for the WAL. */
uint64_t wal_budget_bytes(const struct store *store);
/* Returns the size of the WAL past which queries are cancelled and writing waits, or 0 for none. */
uint64_t wal_limit_bytes(const struct store *store);
void wal_configure(struct store *store);
/*
 * Truncates a WAL that is too long, and fails if a reader prevents it. Call it between
 * transactions.
 */
int wal_keep_short(struct store *store);

/* Stores new class patterns, or else reads the file's. Call it as each transaction begins. */
void classes_begin(struct store *store);

/* Returns the id of a name, which is stored if it is new. */
int64_t names_intern(struct store *store, Kprof__Kind kind, const char *category, const char *name);
/* Completes the joiner's names from `first` on, and notes that the user has sent them. */
void names_resolve(struct store *store, struct batch_joiner *joiner, size_t first, uint32_t uid);
/* Deletes a name that no rollup or block needs, or has that looked at again after the fold. */
void names_delete_if_unused(struct store *store, int64_t name);
/*
 * Returns the name under which a block's ranges of this name are rolled up: the name itself, or
 * "(other)" if the source has too many like it.
 */
int64_t range_names_for_rollup(struct store *store, int64_t source, int64_t block, int64_t name);

/*
 * Appends a user's batch to the source's open block, which is stored when it is full or at the
 * commit. It borrows the definitions until then.
 */
void blocks_add(struct store *store, int64_t source, uint32_t uid, const struct batch *batch);
/* Returns the first start in the source's open blocks that steps depend on, or UINT64_MAX. */
uint64_t blocks_open_from_ns(const struct store *store, int64_t source);
void blocks_close_all(struct store *store);
void blocks_discard_all(struct store *store);
/* Encodes and stores a block whose records are in the rollups already, and returns its id. */
int64_t blocks_insert_folded(struct store *store, int64_t source, const struct block *block,
			     uint64_t arrival_ns);
/* Encodes and stores a block of new records at once, and returns its id. */
int64_t blocks_insert(struct store *store, int64_t source, const struct block *block,
		      uint64_t arrival_ns);
/* Deletes a block, and notes in its hours that it is gone. */
void blocks_delete(struct store *store, int64_t id);
/* Lowers meta.longest_block_ns if it is needlessly high. Returns whether it was. */
bool blocks_narrow_scans(struct store *store);

/* Returns the length of an hour or a minute. */
uint64_t period_length_ns(bool hourly);
/*
 * Returns the id of the period that holds time_ns, which is created if need be. Renews its age,
 * marks it unsent, and widens it by `extent`, which may be empty.
 */
int64_t periods_touch(struct store *store, int64_t source, bool hourly, uint64_t time_ns,
		      struct extent extent);
void periods_add_loss(struct store *store, int64_t source, uint64_t time_ns, Kprof__LossCause cause,
		      uint64_t count);
void periods_add_damage(struct store *store, int64_t source, uint64_t time_ns, uint64_t count);
/* Deletes a bounded part of a period: of an hour, first its blocks and its minutes. */
void periods_delete_step(struct store *store, int64_t id);

/* Stores a batch's versions, devices, losses, changes of state, spans and communicators. */
void notes_store(struct store *store, int64_t source, const struct batch *batch);
/* Stores communicators, unless the store has later counts of them. Returns whether any changed. */
bool notes_store_communicators(struct store *store, int64_t source,
			       const Kprof__Communicator *const *communicators, size_t count);

/* Notes a batch's GPU records and marks for the search for steps, and counts late records. */
void steps_note_batch(struct store *store, int64_t source, bool imported,
		      const struct batch *batch);
/* Finds the steps that need a block, without waiting for late records. Call it before deleting. */
void steps_find_in_block(struct store *store, int64_t block);
void steps_release_memory(struct store *store);
/* Shows the search for steps a block of new records that has just been stored. */
void steps_take_block(struct store *store, int64_t source, int64_t id,
		      const struct block_parts *parts);
/* Searches ahead in what memory holds of a source, while the processor's caches still have it. */
void steps_search_source_ahead(struct store *store, int64_t source);
/* Searches all tracks ahead. Returns whether its budget ended before the work did. */
bool steps_search_ahead(struct store *store);
/* Forgets the steps that were found ahead with a block. Call it before the deletion. */
void steps_note_deleted(struct store *store, int64_t block);
/* Frees all records and results of the search ahead. */
void steps_forget_ahead(struct store *store);

/* Notes what the fleet will never get. Call it before rollups of the period are deleted. */
void outbox_note_deletion(struct store *store, int64_t period, bool hourly);
/* Notes that the fleet must be told of a cleared source. */
void outbox_note_cleared(struct store *store, int64_t source);

/* Returns the memory of the store's fold, or NULL if there is no room for it. */
struct fold *fold_new(struct store *store);
void fold_free(struct fold *fold);
/* Call these as a transaction begins, and once it is committed. */
void fold_begin(struct fold *fold);
void fold_commit(struct fold *fold);
/* Drops what the fold has in memory, since the file or the classes of kernels have changed. */
void fold_forget(struct fold *fold);
/* Returns for how long the statistics of many names may wait in memory. */
uint64_t fold_max_wait_ns(const struct store *store);
/* Offers the fold a block that has just been stored, which saves decoding it later. */
void fold_take(struct store *store, int64_t source, int64_t id, const struct block_parts *parts);
/* Adds a bounded number of new blocks to the rollups. Returns whether any are left. */
bool fold_step(struct store *store);
/*
 * Does what fold_step does, except that the statistics of many names may wait in memory for a later
 * call. Returns whether it should be called again at once.
 */
bool fold_step_when_due(struct store *store);
/* Returns whether any block is past meta.folded_block. */
bool fold_pending(struct store *store);
/* Notes in the source's tracks that a block's records are gone. Call it before the deletion. */
void busy_note_deleted(struct store *store, int64_t block);

/* Joins the small blocks of the sources that have a block past this one. All must be folded. */
void merge_small_blocks(struct store *store, int64_t after_block);

/* Deletes a bounded part of what is cleared, too old or too much. Returns whether there was any. */
bool retention_step(struct store *store);
/* Repeats a step while it finds work and the transaction is small. Returns whether it found any. */
bool retention_run_steps(struct store *store, bool (*step)(struct store *store));
/* Deletes a little of what no query can see. Returns whether there was any. */
bool retention_delete_unneeded(struct store *store);
/*
 * Deletes some sources that had no hour, or were connected when their last one went. The user may
 * be ANY_USER. Returns whether there were any.
 */
bool retention_delete_empty_sources(struct store *store, int64_t uid, int64_t before_ns);

/* Deletes a bounded part of what does not fit under max_disk. Returns whether there was any. */
bool room_make(struct store *store);
/* Deletes a bounded part of what must go before more batches come. Returns whether there was any.
 */
bool room_make_for_batches(struct store *store);
/*
 * Runs a step of the fold, or first wins back the room that the last one took. Returns whether any
 * blocks are left to fold.
 */
bool room_fold_step(struct store *store, bool (*step)(struct store *store));
/* Spares batches from waiting for the room that this transaction has taken. */
void room_raise_ceiling(struct store *store);
/* Returns how much of max_disk the store leaves to files that were set aside. */
uint64_t room_spare_bytes(struct store *store);
/* Shortens the file a little if much of it is free. Returns whether it did. */
bool room_return_free_pages(struct store *store);

/* Deletes a little of what the largest user has. Returns false if nothing can be deleted. */
bool eviction_step(struct store *store);
/* Adds some rows of a version 1 file to their users' bytes. Returns whether any were left. */
bool eviction_count_step(struct store *store);

/* Forgets the summaries that are being made, whose span is then begun again. */
void summaries_drop_draft(struct store *store);

/* Notes that an hour's statistics are about to be deleted, so that answers can say so. */
void expired_note_hour(struct store *store, int64_t hour);
/* Notes that a source has lost its last hour, so that answers about the rest of its job say so. */
void expired_note_source(struct store *store, int64_t source);
