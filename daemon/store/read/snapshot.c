/*
 * Begins and ends a snapshot's read transaction, and cancels one that nobody waits for or that
 * holds up the writer.
 */
#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/store/read/reading.h"
#include "daemon/store/sqlite/schema.h"
#include "proto/util/clock.h"

#define CHECK_INTERVAL_NS (20 * MILLISECOND_NS)
/* A query that is this young is waited for, however long the WAL is. */
#define GRACE_NS (300 * MILLISECOND_NS)

struct snapshot *snapshot_new(const struct store_file *file, bool (*abandoned)(void *context),
			      void *context)
{
	struct snapshot *snapshot = calloc(1, sizeof(*snapshot));
	if (snapshot) {
		snapshot->file = file;
		snapshot->abandoned = abandoned;
		snapshot->context = context;
		snapshot->generation = file ? file->gate->generation : 0;
	}
	return snapshot;
}

void snapshot_free(struct snapshot *snapshot)
{
	if (!snapshot)
		return;
	db_close(&snapshot->db);
	codec_release(&snapshot->codec);
	free(snapshot);
}

/*
 * SQLite makes a WAL and its index even to read, which fails in a read-only folder and leaves
 * litter in any other. A file that has no WAL is whole, so it is read as it lies, and
 * snapshot_end checks that no writer has changed it meanwhile.
 */
static int open_immutable(struct snapshot *snapshot)
{
	struct buffer uri = {0};
	buffer_append(&uri, "file://", 7);
	for (const char *c = snapshot->file->path; *c; c++) {
		char escaped[4];
		snprintf(escaped, sizeof(escaped), "%%%02x", (unsigned char)*c);
		buffer_append(&uri, *c == '/' ? c : escaped, *c == '/' ? 1 : 3);
	}
	buffer_append(&uri, "?immutable=1", sizeof("?immutable=1"));
	int rc = uri.failed ? db_check(&snapshot->db, -ENOMEM)
			    : db_open(&snapshot->db, (char *)uri.data,
				      SQLITE_OPEN_READONLY | SQLITE_OPEN_URI);
	buffer_release(&uri);
	return rc;
}

static void open_connection(struct snapshot *snapshot)
{
	const struct store_file *file = snapshot->file;
	snapshot->immutable = file->mode == FILE_READ_ONLY &&
			      fstat(file->fd, &snapshot->status_at_open) == 0 &&
			      access(file->wal_path, F_OK) < 0;
	if (snapshot->immutable)
		open_immutable(snapshot);
	else
		db_open(&snapshot->db, file->path, SQLITE_OPEN_READONLY);
	snapshot->db.strict = snapshot->entered;
	db_script(&snapshot->db, "PRAGMA temp_store = MEMORY");
}

bool snapshot_is_outdated(const struct snapshot *snapshot)
{
	return snapshot->generation != snapshot->file->gate->generation;
}

void snapshot_renew(struct snapshot *snapshot)
{
	snapshot->generation = snapshot->file->gate->generation;
}

static int fail_as_replaced(struct snapshot *snapshot)
{
	return failure_set(&snapshot->db.failure, -ESTALE,
			   "it was removed, replaced or rebuilt just now: try again");
}

/* Returns whether the path leads to the file that the daemon's writer has open. */
static bool enter_file(struct snapshot *snapshot)
{
	const struct store_file *file = snapshot->file;
	snapshot->entered = file_gate_enter(file->gate);
	return snapshot->entered && !snapshot_is_outdated(snapshot) && file_is_at_path(file) &&
	       file_wal_is_at_path(file);
}

#define SELECT_FACTS "SELECT folded_block, expired_until_ns, longest_block_ns, wal_limit_bytes, "

int snapshot_begin(struct snapshot *snapshot)
{
	assert(!snapshot->begun);
	snapshot->begun = true;
	struct db *db = &snapshot->db;
	if (snapshot->file->mode != FILE_READ_ONLY && !enter_file(snapshot))
		return fail_as_replaced(snapshot);
	if (!db->handle)
		open_connection(snapshot);
	snapshot->begun_ns = snapshot->checked_ns = clock_steady_ns();
	snapshot->has_writer =
		snapshot->file->mode != FILE_READ_ONLY || file_has_other_writer(snapshot->file);

	DB_RUN(db, "BEGIN");
	/* A daemon may have migrated the file since the last snapshot on this connection. */
	snapshot->version = DB_VALUE(db, "PRAGMA user_version");
	file_check_version(snapshot->file, snapshot->version, &db->failure);
	snapshot_read_classes(snapshot);
	sqlite3_stmt *query =
		DB_QUERY(db, snapshot_sql(snapshot, 3,
					  SELECT_FACTS "max(busy_block, folded_block) FROM meta",
					  SELECT_FACTS "folded_block FROM meta"));
	bool has_row = false;
	while (db_row(db, query)) {
		has_row = true;
		snapshot->facts =
			(struct store_facts){sqlite3_column_int64(query, 0), db_unsigned(query, 1),
					     sqlite3_column_int64(query, 4)};
		snapshot->longest_block_ns = db_unsigned(query, 2);
		snapshot->wal_limit_bytes = db_unsigned(query, 3);
	}
	if (!has_row)
		failure_set(&db->failure, -EUCLEAN, "its table meta is empty");
	return db->failure.code;
}

static bool changed_while_immutable(const struct snapshot *snapshot)
{
	const struct stat *before = &snapshot->status_at_open;
	struct stat now;
	return snapshot->immutable &&
	       (fstat(snapshot->file->fd, &now) < 0 || now.st_size != before->st_size ||
		now.st_mtim.tv_sec != before->st_mtim.tv_sec ||
		now.st_mtim.tv_nsec != before->st_mtim.tv_nsec);
}

static int report_damage(const struct snapshot *snapshot, struct failure *failure)
{
	const struct store_file *file = snapshot->file;
	file->gate->damage_seen = true;
	return failure_set(failure, -EUCLEAN, "%s is damaged (%s): %s", file->path,
			   snapshot->db.failure.message,
			   file->mode == FILE_READ_ONLY
				   ? "nothing was changed; kprofd, or a command that writes it,"
				     " carries over what can be read when it meets the damage"
				   : "kprofd is carrying over what can be read, so try again");
}

int snapshot_end(struct snapshot *snapshot, int rc, struct failure *failure)
{
	struct db *db = &snapshot->db;
	if (changed_while_immutable(snapshot))
		rc = failure_set(failure, -ESTALE, "%s changed while it was being read: try again",
				 snapshot->file->path);
	else if (db->failure.code == -EUCLEAN)
		rc = report_damage(snapshot, failure);
	else if (db->failure.code == -ECANCELED)
		rc = failure_set(failure, -ECANCELED, "%s", db->failure.message);
	else if (db->failure.code)
		rc = failure_set(failure, db->failure.code, "cannot read %s: %s",
				 snapshot->file->path, db->failure.message);
	db_rollback(db);
	free(snapshot->focus.sources);
	snapshot->focus = (struct focus){0};
	snapshot->begun = false;
	/* An idle connection would keep the old WAL's index in use when the file changes. */
	if (snapshot->immutable || snapshot->entered || rc < 0)
		db_close(db);
	if (snapshot->entered)
		file_gate_leave(snapshot->file->gate);
	snapshot->entered = false;
	return rc;
}

struct store_facts snapshot_facts(const struct snapshot *snapshot)
{
	return snapshot->facts;
}

uint64_t snapshot_clock_ns(struct snapshot *snapshot)
{
	if (snapshot->version < 2)
		return clock_wall_ns();
	return (uint64_t)DB_VALUE(snapshot_db(snapshot),
				  "SELECT clock_ns + max(0, ? - clock_steady_ns) FROM meta",
				  DB_INT(clock_steady_ns()));
}

static void check_whether_to_stop(struct snapshot *snapshot)
{
	uint64_t now_ns = clock_steady_ns();
	if (now_ns - snapshot->checked_ns < CHECK_INTERVAL_NS)
		return;
	snapshot->checked_ns = now_ns;
	if (snapshot->entered && snapshot->file->gate->closed)
		fail_as_replaced(snapshot);
	else if (snapshot->abandoned && snapshot->abandoned(snapshot->context))
		failure_set(&snapshot->db.failure, -ECANCELED, "the client has left");
	else if (snapshot->has_writer && snapshot->wal_limit_bytes &&
		 now_ns - snapshot->begun_ns > GRACE_NS &&
		 file_wal_bytes(snapshot->file) > snapshot->wal_limit_bytes)
		failure_set(&snapshot->db.failure, -ECANCELED,
			    "the query was cancelled,"
			    " because it held up more new data than max_disk has room for:"
			    " narrow it with --since or --job");
}

int snapshot_check(struct snapshot *snapshot)
{
	check_whether_to_stop(snapshot);
	return snapshot->db.failure.code;
}

bool snapshot_row(struct snapshot *snapshot, sqlite3_stmt *query, int rc)
{
	check_whether_to_stop(snapshot);
	if (rc == 0)
		return db_row(&snapshot->db, query);
	sqlite3_reset(query);
	return false;
}

int snapshot_visit_ids(struct snapshot *snapshot, sqlite3_stmt *query,
		       int (*visit)(void *context, int64_t id), void *context)
{
	int rc = 0;
	while (snapshot_row(snapshot, query, rc)) {
		int64_t id = sqlite3_column_int64(query, 0);
		rc = snapshot_has_in_focus(snapshot, id) ? visit(context, id) : 0;
	}
	return snapshot_result(snapshot, rc);
}

int snapshot_result(struct snapshot *snapshot, int rc)
{
	if (snapshot->db.failure.code)
		return snapshot->db.failure.code;
	return rc < 0 ? rc : 0;
}
