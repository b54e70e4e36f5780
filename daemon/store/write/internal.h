/* What the writing half of the store shares among its files. Errors stick in store->db. */
#pragma once

#include "daemon/store/format/codec.h"
#include "daemon/store/sqlite/db.h"
#include "daemon/store/write/observer.h"
#include "daemon/store/write/store.h"

struct store {
	const struct store_file *file;
	struct db db;
	struct retention retention;
	struct failure failure;
	struct codec codec;
	struct buffer encoded;
	/* The time of the transaction. */
	uint64_t now_ns;
	/* Rises whenever the id of a name may have stopped being good. */
	uint64_t epoch;
	int64_t data_version;
	/* Records of this transaction that are not in a block yet. */
	struct open_block *open_blocks;
	struct observation observation;
	/* What the first transaction has to put right. */
	bool retention_changed;
	bool connections_stale;
};

/* store.c: the sticky error, after rolling back if there is one. */
int store_checked(struct store *store);

/* wal.c */
uint64_t wal_budget_bytes(const struct store *store);
/* Past this, queries are cancelled and writing waits. 0: there is no such limit. */
uint64_t wal_limit_bytes(const struct store *store);
void wal_configure(struct store *store);
/* Call between transactions. Fails if the WAL is too long and cannot be cut. */
int wal_keep_short(struct store *store);

/* names.c */
int64_t names_intern(struct store *store, Kprof__Kind kind, const char *category, const char *name);
void names_resolve(struct store *store, struct batch *batch, uint32_t uid);
/* Needs every block to be folded. */
void names_delete_if_unused(struct store *store, int64_t name);

/* blocks.c */
void blocks_add(struct store *store, int64_t source, const struct block *block);
void blocks_close_all(struct store *store);
void blocks_discard_all(struct store *store);
int64_t blocks_insert(struct store *store, int64_t source, const struct block *block,
		      uint64_t arrival_ns);
/* Deletes a block, and notes in its hours that it is gone. */
void blocks_delete(struct store *store, int64_t id);

/* periods.c */
uint64_t period_length_ns(bool hourly);
/* The id of the period that holds time_ns, made if need be. `extent` may be empty. */
int64_t periods_touch(struct store *store, int64_t source, bool hourly, uint64_t time_ns,
		      struct extent extent);
void periods_add_loss(struct store *store, int64_t source, uint64_t time_ns, Kprof__LossCause cause,
		      uint64_t count);
void periods_add_damage(struct store *store, int64_t source, uint64_t time_ns, uint64_t count);
/* Deletes a bounded part of a period: of an hour, first its blocks and its minutes. */
void periods_delete_step(struct store *store, int64_t id);

/* notes.c */
void notes_store(struct store *store, int64_t source, const struct batch *batch);

/* outbox.c. Call before rollups of the period are deleted, and when a source is hidden. */
void outbox_note_deletion(struct store *store, int64_t period, bool hourly);
void outbox_note_cleared(struct store *store, int64_t source);

/* fold.c: whether blocks are left. */
bool fold_step(struct store *store);
bool fold_pending(struct store *store);

/* merge.c. Needs every block to be folded. */
void merge_small_blocks(struct store *store, int64_t source, enum family family);

/* retention.c: whether they did anything. */
bool retention_make_room(struct store *store);
bool retention_step(struct store *store);
