/* What the reading half of the store shares among its files. */
#pragma once

#include <sys/stat.h>

#include "daemon/store/format/codec.h"
#include "daemon/store/read/snapshot.h"
#include "daemon/store/sqlite/db.h"

struct snapshot {
	const struct store_file *file;
	struct db db;
	struct codec codec;
	bool (*abandoned)(void *context);
	void *context;
	/* The file was opened with no locks and no WAL, and looked like this. */
	bool immutable;
	struct stat status_at_open;
	bool has_writer;
	bool has_viewer;
	uint32_t viewer;
	struct store_facts facts;
	uint64_t longest_block_ns;
	uint64_t wal_limit_bytes;
	uint64_t begun_ns;
	uint64_t checked_ns;
};

/* db_row, for a loop whose visitor last returned `rc`. Also notices that it is time to give up. */
bool snapshot_row(struct snapshot *snapshot, sqlite3_stmt *query, int rc);
/* What such a loop returns. */
int snapshot_result(struct snapshot *snapshot, int rc);
