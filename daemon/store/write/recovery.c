/*
 * Decides what to do about a file that cannot be written as it is:
 *
 *     damaged                 copy what can be read into a new file, and set the old one aside
 *     removed or replaced     take our WAL away, and open whatever is at the path, or a new file
 *     its WAL was removed     checkpoint what we still have open, and open the file again
 *
 * Jobs wait in the writer meanwhile, and connections stay open. A batch is run again in the next
 * file, whose own stored_batch says whether it is new there.
 */
#include "daemon/store/write/recovery.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/supervisor.h"
#include "daemon/store/recovery/mend.h"
#include "daemon/store/recovery/set_aside.h"
#include "daemon/store/sqlite/rows.h"
#include "daemon/store/sqlite/schema.h"
#include "daemon/store/write/internal.h"
#include "proto/util/clock.h"

/* A disk that damages each new file gets longer and longer pauses between rebuilds. */
#define FIRST_REBUILD_PAUSE_NS SECOND_NS
#define LAST_REBUILD_PAUSE_NS (10 * MINUTE_NS)
/* A file that has not changed for this long is taken to be wholly copied. */
#define QUIET_US 500000

static void still_working(void)
{
	supervisor_notify("EXTEND_TIMEOUT_USEC=600000000");
}

static int fail(struct store *store, int code, const char *what)
{
	return failure_set(&store->db.failure, code, "%s: %s", what, strerror(-code));
}

static void note_event(struct db *db, enum stored_loss loss, const char *what)
{
	DB_RUN(db, "INSERT INTO recoveries (time_ns, loss, what) VALUES (?, ?, ?)",
	       DB_INT(clock_wall_ns()), DB_INT(loss), DB_TEXT(what));
}

/* The new file is as private as the old one, and stays its owner's. */
static int create_like(const struct store_file *file, const char *path)
{
	struct stat status;
	unlink(path);
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return -errno;
	if (fstat(file->fd, &status) == 0 && fchown(fd, status.st_uid, status.st_gid) == 0)
		fchmod(fd, status.st_mode & ACCESSPERMS);
	close(fd);
	return 0;
}

static const char *describe(const struct salvage *salvage)
{
	if (salvage->extent != SALVAGE_ALL)
		return "was damaged, and the disk had room to carry over only a part of it";
	if (salvage->lost_any)
		return "was damaged, and what could be read was carried over";
	return "was damaged, and all of its data was carried over";
}

/* Writes and seals a new file. Returns an error that is also the store's sticky one. */
static int write_draft(struct store *store, enum salvage_extent extent, bool wal_is_damaged)
{
	struct file_name name = set_aside_draft_name(store->file);
	struct db draft = {0};
	if (db_check(&draft, create_like(store->file, name.text)) == 0)
		db_open(&draft, name.text, SQLITE_OPEN_READWRITE);
	db_script(&draft, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
			  " PRAGMA temp_store = MEMORY");
	struct salvage salvage = {.from = &store->db,
				  .to = &draft,
				  .extent = extent,
				  .still_working = still_working,
				  .lost_any = wal_is_damaged};
	if (salvage_copy(&salvage) == 0 && DB_RUN(&draft, "BEGIN") == 0)
		mend_salvaged(&salvage, clock_wall_ns());
	enum stored_loss loss = salvage.lost_any ? STORED_LOSS_OF_OLDER_SOURCES : STORED_LOSS_NONE;
	if (salvage.lost_sources || wal_is_damaged)
		loss = STORED_LOSS_OF_ANY_SOURCE;
	note_event(&draft, loss, describe(&salvage));
	DB_RUN(&draft, "COMMIT");
	db_close(&draft);

	db_rollback(&store->db);
	/* The copy may have taken minutes, and must not push out a file that came meanwhile. */
	if (!file_is_at_path(store->file))
		failure_set(&draft.failure, -ESTALE, "it was removed or replaced meanwhile");
	if (!draft.failure.code && db_check(&draft, set_aside_seal_draft(store->file)) == 0) {
		log_error("%s %s", store->file->path, describe(&salvage));
		return 0;
	}
	unlink(name.text);
	return failure_set(&store->db.failure, draft.failure.code,
			   "it is damaged, and cannot be rebuilt: %s", draft.failure.message);
}

/* Writes a draft from the open connection. The caller holds the setup lock. */
static int rebuild(struct store *store, bool wal_is_damaged)
{
	db_rollback(&store->db);
	if (file_has_other_writer(store->file))
		return failure_set(&store->db.failure, -EBUSY,
				   "it is damaged, and can be rebuilt only when"
				   " the other commands that write it have ended");
	log_error("%s is damaged: copying what can be read into a new file",
		  wal_is_damaged ? store->file->wal_path : store->file->path);
	int rc = -ENOSPC;
	for (int extent = SALVAGE_ALL; rc == -ENOSPC && extent <= SALVAGE_SOURCES; extent++)
		rc = write_draft(store, extent, wal_is_damaged);
	return rc;
}

/* Makes the file's descriptor that of the path, after any swap that has yet to be finished. */
static int find_file(struct store *store)
{
	const struct store_file *file = store->file;
	struct file_name name;
	if (file_reopen(file, &store->db.failure) < 0 || file_has_other_writer(file))
		return store->db.failure.code;
	int rc = set_aside_swap(file, &name);
	if (rc < 0)
		return fail(store, rc, "the damaged file cannot be set aside");
	if (rc > 0) {
		log_error("the damaged file is kept as %s, while max_disk has room for it",
			  name.text);
		return file_reopen(file, &store->db.failure);
	}
	if (!file_watch_wal_is_foreign(file))
		return 0;
	rc = set_aside_wal(file, &name);
	if (rc < 0)
		return fail(store, rc, "the WAL of an earlier file cannot be set aside");
	log_error("the WAL belongs to a file that %s has replaced, and is kept as %s", file->path,
		  name.text);
	return 0;
}

/* It leaves the connection open if so. */
static bool wal_is_damaged(struct store *store)
{
	if (file_wal_bytes(store->file) == 0 || file_has_other_writer(store->file))
		return false;
	struct db *db = &store->db;
	int64_t version = 0;
	if (db_open(db, store->file->path, SQLITE_OPEN_READWRITE) == 0)
		version = DB_VALUE(db, "PRAGMA user_version");
	if (version > 0 && version <= SCHEMA_VERSION && file_watch_wal_is_damaged(store->file, db))
		return true;
	store_detach(store);
	return false;
}

/* Opens whatever is at the path, and rebuilds it if need be. After a failure nothing is open. */
static int open_file(struct store *store, bool keep_connections)
{
	int rc = find_file(store);
	bool bad_wal = rc == 0 && wal_is_damaged(store);
	if (rc == 0 && !bad_wal)
		rc = store_attach(store, store_time_now(), keep_connections);
	if (rc == -EUCLEAN || bad_wal) {
		file_lock_setup(store->file, true);
		rc = rebuild(store, bad_wal);
		if (rc == 0) {
			store_detach(store);
			rc = find_file(store);
		}
		if (rc == 0)
			rc = store_attach(store, store_time_now(), keep_connections);
	}
	file_lock_setup(store->file, false);
	set_aside_measure(store->file);
	if (rc < 0) {
		store->failure = store->db.failure;
		store_detach(store);
	}
	return rc;
}

int recovery_open(struct recovery *recovery, struct store *store, struct failure *failure)
{
	*recovery = (struct recovery){.store = store};
	int rc = open_file(store, false);
	return rc < 0 ? store_explain_open(store, &store->failure, failure) : 0;
}

bool recovery_is_due(struct recovery *recovery)
{
	struct store *store = recovery->store;
	if (!store->db.handle || file_watch_check(&store->watch, store->file, &store->db))
		return true;
	return store->file->gate->damage_seen && clock_steady_ns() >= recovery->rebuild_ns;
}

static bool has_links(const struct store_file *file)
{
	struct stat status;
	return fstat(file->fd, &status) == 0 && status.st_nlink > 0;
}

/* Whatever comes to the path must not find our WAL beside it, since SQLite would apply it. */
static void take_wal_away(const struct store_file *file)
{
	struct file_name name;
	if (file_inode_at(file->wal_path) == file->gate->wal_inode) {
		if (file_wal_bytes(file) && has_links(file) && set_aside_wal(file, &name) == 0)
			log_error("the WAL of the earlier file is kept as %s", name.text);
		else
			unlink(file->wal_path);
	}
	if (file_inode_at(file->index_path) == file->gate->index_inode)
		unlink(file->index_path);
}

static int leave_changed_file(struct recovery *recovery, enum file_change change)
{
	struct store *store = recovery->store;
	const struct store_file *file = store->file;
	struct db *db = &store->db;
	file_gate_close(file->gate);
	db_rollback(db);
	/* This goes through the open descriptors, so it completes our file wherever that is now. */
	if (change != FILE_OVERWRITTEN && has_links(file) &&
	    DB_VALUE(db, "PRAGMA wal_checkpoint(TRUNCATE)"))
		failure_set(&db->failure, -EBUSY, "another program holds a transaction open");
	if (change == FILE_WAL_REMOVED && db->failure.code) {
		store->failure.code = 0;
		return failure_set(&store->failure, db->failure.code,
				   "its WAL was removed, and cannot be written back: %s",
				   db->failure.message);
	}

	if (change == FILE_WAL_REMOVED) {
		log_error("the WAL of %s or its index was removed: its data is now in the file",
			  file->path);
	} else {
		recovery->change = file_inode_at(file->path) ? "was replaced by another file"
							     : "was removed, and a new one begun";
		log_error("%s %s", file->path, recovery->change);
		running_remember(&recovery->running, db);
	}
	store_detach(store);
	file_lock_setup(file, true);
	take_wal_away(file);
	file_lock_setup(file, false);
	return 0;
}

static int leave_damaged_file(struct recovery *recovery)
{
	struct store *store = recovery->store;
	file_lock_setup(store->file, true);
	int rc = rebuild(store, false);
	if (clock_steady_ns() > recovery->rebuild_ns + LAST_REBUILD_PAUSE_NS)
		recovery->rebuild_pause_ns = 0;
	recovery->rebuild_pause_ns =
		MIN(2 * recovery->rebuild_pause_ns + FIRST_REBUILD_PAUSE_NS, LAST_REBUILD_PAUSE_NS);
	recovery->rebuild_ns = clock_steady_ns() + recovery->rebuild_pause_ns;
	if (rc < 0) {
		file_lock_setup(store->file, false);
		store->failure = store->db.failure;
		return rc;
	}
	file_gate_close(store->file->gate);
	store_detach(store);
	return 0;
}

/* Half of a copy would be taken for a damaged file, and the very start of one for a new file. */
static bool is_being_copied(const struct store_file *file)
{
	struct stat before, after;
	if (file_has_other_writer(file) || stat(file->path, &before) < 0)
		return false;
	usleep(QUIET_US);
	return stat(file->path, &after) == 0 &&
	       (before.st_size != after.st_size ||
		memcmp(&before.st_mtim, &after.st_mtim, sizeof(after.st_mtim)) != 0);
}

static int note_change(struct recovery *recovery)
{
	struct store *store = recovery->store;
	int rc = store_begin(store, store_time_now());
	if (rc < 0)
		return rc;
	running_restore(&recovery->running, &store->db, store->now_ns, store->clock.now_ns);
	note_event(&store->db, STORED_LOSS_OF_OLDER_SOURCES, recovery->change);
	return store_commit(store);
}

static int open_after_change(struct recovery *recovery)
{
	struct store *store = recovery->store;
	if (is_being_copied(store->file)) {
		store->failure.code = 0;
		return failure_set(&store->failure, -EAGAIN, "another program is still writing it");
	}
	struct file_name folder;
	snprintf(folder.text, sizeof(folder.text), "%s", store->file->path);
	mkdir(dirname(folder.text), 0700);
	int rc = open_file(store, false);
	if (rc < 0)
		return rc;
	rc = note_change(recovery);
	/* The newcomer may be damaged too. The next attempt then opens its rebuilt form. */
	if (rc == -EUCLEAN)
		leave_damaged_file(recovery);
	if (rc < 0) {
		store_detach(store);
		return rc;
	}
	recovery->change = NULL;
	running_release(&recovery->running);
	return 0;
}

int recovery_run(struct recovery *recovery)
{
	struct store *store = recovery->store;
	int rc = 0;
	if (store->db.handle) {
		enum file_change change = file_watch_check(&store->watch, store->file, &store->db);
		rc = change ? leave_changed_file(recovery, change) : leave_damaged_file(recovery);
	}
	if (rc == 0)
		rc = recovery->change ? open_after_change(recovery) : open_file(store, true);
	if (rc == 0)
		file_gate_open(store->file->gate);
	return rc;
}

void recovery_make_room(struct recovery *recovery)
{
	struct store *store = recovery->store;
	const struct store_file *file = store->file;
	if (!file->gate->set_aside_bytes || !store->db.handle)
		return;
	/* An operator may have deleted them, or moved them elsewhere. */
	if (clock_steady_ns() - recovery->measured_ns >= SECOND_NS) {
		recovery->measured_ns = clock_steady_ns();
		set_aside_measure(file);
	}
	db_rollback(&store->db);
	uint64_t spare_bytes = room_spare_bytes(store);
	bool measured = !store->db.failure.code;
	db_rollback(&store->db);
	struct file_name name;
	while (measured && file->gate->set_aside_bytes > spare_bytes &&
	       set_aside_delete_oldest(file, &name) == 0)
		log_error("deleted %s, since the store needs its room under max_disk", name.text);
}

void recovery_release(struct recovery *recovery)
{
	running_release(&recovery->running);
}
