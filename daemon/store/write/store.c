/* Opens the store, and begins, commits and rolls back its transactions. */
#include <assert.h>
#include <errno.h>
#include <stdlib.h>

#include "daemon/store/sqlite/schema.h"
#include "daemon/store/write/internal.h"

/* The caller holds the setup lock, so another writer of an older file is of an older release. */
static void migrate(struct store *store)
{
	struct db *db = &store->db;
	int64_t version = DB_VALUE(db, "PRAGMA user_version");
	if (version == SCHEMA_VERSION)
		return;
	/* It has checked the version already, and would take the new blocks for damaged ones. */
	if (file_has_other_writer(store->file))
		failure_set(&db->failure, -EBUSY,
			    "an older kprof is writing it: try again when that has ended");
	schema_migrate(db, schema_script);
}

static int set_up(struct store *store)
{
	struct db *db = &store->db;
	if (db_open(db, store->file->path, SQLITE_OPEN_READWRITE) < 0)
		return db->failure.code;

	db->strict = true;

	/* A newer version may be in the WAL only. Such a file is not even checkpointed. */
	sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
	if (file_check_version(store->file, DB_VALUE(db, "PRAGMA user_version"), &db->failure) < 0)
		return db->failure.code;
	sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);

	schema_create(db);
	db_script(db, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
		      "PRAGMA secure_delete = FAST; PRAGMA temp_store = MEMORY");
	migrate(store);
	/* A read opens the WAL and its index, so that queries work later even on a full disk. */
	DB_VALUE(db, "SELECT folded_block FROM meta");
	store->connections_stale = !file_has_other_writer(store->file);
	return db->failure.code;
}

static int start(struct store *store, struct store_time time);

struct store *store_new(const struct store_file *file, const struct retention *retention)
{
	struct store *store = calloc(1, sizeof(*store));
	if (store)
		store->fold = fold_new(store);
	if (!store || !store->fold) {
		free(store);
		return NULL;
	}
	store->file = file;
	store_set_retention(store, retention);
	return store;
}

int store_attach(struct store *store, struct store_time time, bool keep_connections)
{
	/* The ids of names that connections have cached are those of the earlier file. */
	store->epoch++;
	fold_forget(store->fold);
	summaries_drop_draft(store);
	store->retention_changed = true;
	store->ceiling_pages = store->fold_ceiling_pages = UINT64_MAX;
	store->clock = (struct age_clock){0};
	bool was_stale = store->connections_stale;
	file_lock_setup(store->file, true);
	int rc = set_up(store);
	if (keep_connections)
		store->connections_stale = was_stale;
	if (rc == 0)
		file_watch_start(&store->watch, store->file, &store->db);
	/* Before any query, and before another private daemon can have a client. */
	if (rc == 0 && start(store, time) == 0)
		store_commit(store);
	file_lock_setup(store->file, false);
	return rc;
}

void store_detach(struct store *store)
{
	db_rollback(&store->db);
	if (store->db.handle)
		sqlite3_db_config(store->db.handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
	db_close(&store->db);
}

int store_explain_open(const struct store *store, const struct failure *cause,
		       struct failure *failure)
{
	if (cause->code == -EPROTO)
		return failure_set(failure, cause->code, "%s", cause->message);
	return failure_set(failure, cause->code, "cannot open %s: %s", store->file->path,
			   cause->message);
}

int store_open(const struct store_file *file, const struct retention *retention,
	       struct store_time time, struct store **out, struct failure *failure)
{
	struct store *store = store_new(file, retention);
	if (!store)
		return failure_from_code(failure, -ENOMEM);
	int rc = store_attach(store, time, false);
	if (rc == 0) {
		*out = store;
		return 0;
	}
	store_explain_open(store, &store->db.failure, failure);
	store_free(store);
	return rc;
}

void store_free(struct store *store)
{
	if (!store)
		return;
	blocks_discard_all(store);
	fold_free(store->fold);
	summaries_drop_draft(store);
	store_observe(store, NULL);
	/* A damaged file stays as it is, to be set aside at the next start. */
	if (store->file->gate->damage_seen)
		store_detach(store);
	db_close(&store->db);
	steps_release_memory(store);
	steps_forget_ahead(store);
	codec_release(&store->codec);
	buffer_release(&store->encoded);
	free(store);
}

void store_set_retention(struct store *store, const struct retention *retention)
{
	store->retention = *retention;
	store->retention_changed = true;
}

const struct failure *store_failure(const struct store *store)
{
	return &store->failure;
}

int64_t store_take_clock_step_ns(struct store *store)
{
	int64_t step_ns = store->clock.step_ns;
	store->clock.step_ns = 0;
	return step_ns;
}

static int roll_back(struct store *store)
{
	store->failure = store->db.failure;
	if (store->failure.code == -EUCLEAN)
		store->file->gate->damage_seen = true;
	blocks_discard_all(store);
	summaries_drop_draft(store);
	db_rollback(&store->db);
	store->epoch++;
	return store->failure.code;
}

int store_checked(struct store *store)
{
	return store->db.failure.code ? roll_back(store) : 0;
}

int store_fail(struct store *store, int code)
{
	db_check(&store->db, code);
	return store_checked(store);
}

static uint64_t pages_written(struct store *store, bool reset)
{
	int pages = 0;
	int unused;
	sqlite3_db_status(store->db.handle, SQLITE_DBSTATUS_CACHE_WRITE, &pages, &unused, reset);
	return (uint64_t)pages;
}

static int check_file(struct store *store)
{
	if (file_watch_check(&store->watch, store->file, &store->db) != FILE_UNCHANGED)
		failure_set(&store->db.failure, -ESTALE, "it or its WAL was removed or replaced");
	return store->db.failure.code;
}

static int start(struct store *store, struct store_time time)
{
	struct db *db = &store->db;
	if (!db->handle)
		return store->failure.code;
	/* In case a rollback itself failed. */
	db_rollback(db);
	if (check_file(store) < 0)
		return roll_back(store);
	observe_begin(store);
	fold_begin(store->fold);
	store->now_ns = time.wall_ns;
	if (store->retention_changed)
		wal_configure(store);
	wal_keep_short(store);
	DB_RUN(db, "BEGIN IMMEDIATE");
	pages_written(store, true);
	age_clock_advance(&store->clock, db, time);
	if (!store->opened_ns)
		store->opened_ns = store->clock.now_ns;

	int64_t data_version = DB_VALUE(db, "PRAGMA data_version");
	if (data_version != store->data_version) {
		store->epoch++;
		fold_forget(store->fold);
	}
	store->data_version = data_version;
	if (store->retention_changed)
		DB_RUN(db, "UPDATE meta SET wal_limit_bytes = ?1 WHERE wal_limit_bytes <> ?1",
		       DB_INT(wal_limit_bytes(store)));
	classes_begin(store);
	/* The sources of a daemon that died may have run until now. */
	if (store->connections_stale)
		DB_RUN(db,
		       "UPDATE sources SET connection = NULL, arrival_ns = ?, heard_ns = ?,"
		       " version = version + 1 WHERE NOT finished AND connection NOT NULL",
		       DB_INT(store->clock.now_ns), DB_INT(store->now_ns));
	return store_checked(store);
}

int store_commit(struct store *store)
{
	assert(store_in_transaction(store));
	blocks_close_all(store);
	age_clock_save(&store->clock, &store->db);
	/* A commit may checkpoint, and it is acknowledged only if it is in the file at the path. */
	if (check_file(store) < 0 || DB_RUN(&store->db, "COMMIT") < 0 || check_file(store) < 0)
		return roll_back(store);
	observe_commit(store);
	fold_commit(store->fold);
	store->retention_changed = false;
	/* A regular daemon's classes must also reach a file that takes the place of this one. */
	store->writes_classes &= store->file->mode == FILE_EXCLUSIVE;
	store->connections_stale = false;
	return 0;
}

int store_save_settings(struct store *store, struct store_time now)
{
	int rc = start(store, now);
	return rc < 0 ? rc : store_commit(store);
}

/* Counts the pages that no longer fit the cache, which wal_configure keeps as small. */
bool store_is_full(struct store *store)
{
	return pages_written(store, false) * SCHEMA_PAGE_BYTES >= wal_budget_bytes(store) / 16;
}

int store_begin(struct store *store, struct store_time time)
{
	for (;;) {
		int rc = start(store, time);
		if (rc < 0 || !room_make_for_batches(store))
			return rc < 0 ? rc : store_checked(store);
		rc = store_commit(store);
		if (rc < 0)
			return rc;
	}
}

static int fold_with(struct store *store, struct store_time time, bool (*step)(struct store *store))
{
	int rc = store_begin(store, time);
	if (rc < 0)
		return rc;
	bool more = room_fold_step(store, step);
	rc = store_commit(store);
	return rc < 0 ? rc : more;
}

int store_fold(struct store *store, struct store_time time)
{
	return fold_with(store, time, fold_step);
}

int store_fold_when_due(struct store *store, struct store_time time)
{
	return fold_with(store, time, fold_step_when_due);
}

int store_apply_retention(struct store *store, struct store_time time)
{
	int rc = store_begin(store, time);
	if (rc < 0)
		return rc;
	bool more = retention_step(store);
	rc = store_commit(store);
	return rc < 0 ? rc : more;
}
