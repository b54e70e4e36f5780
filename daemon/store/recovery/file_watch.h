/*
 * Notices when the file, or its WAL, is no longer the one that the writer opened. Only the writer
 * thread may call these functions.
 */
#pragma once

#include "daemon/store/sqlite/db.h"
#include "daemon/store/sqlite/file.h"

enum file_change {
	FILE_UNCHANGED,
	FILE_MOVED,       /* the path leads to another file, or to none */
	FILE_OVERWRITTEN, /* another program has written over it, as cp does */
	FILE_WAL_REMOVED, /* the database is the same, but its WAL or the WAL's index is not */
};

/* These fields of the WAL's index change with every checkpoint. */
struct wal_progress {
	uint32_t salt[2];
	uint32_t copied_frames;
	uint32_t attempted_frames;
};

struct file_watch {
	/* The pages of the header and of `meta` had this hash when checkpoints had come this far.
	 */
	uint64_t hash;
	struct wal_progress progress;
	bool has_hash;
};

/* Notes which files the connection has open. It must have read from them. */
void file_watch_start(struct file_watch *watch, const struct store_file *file, struct db *db);
enum file_change file_watch_check(struct file_watch *watch, const struct store_file *file,
				  struct db *db);

/* Returns whether the WAL was left by a daemon that had another database open at this path. */
bool file_watch_wal_is_foreign(const struct store_file *file);
/*
 * Returns whether SQLite has dropped committed transactions from a damaged WAL, which it does
 * without a word. The connection must have read, and not yet written.
 */
bool file_watch_wal_is_damaged(const struct store_file *file, struct db *db);
