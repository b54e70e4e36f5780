/* The database file: whether it is ours, and who may write it. Any thread may call. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "daemon/store/sqlite/file_gate.h"
#include "proto/util/failure.h"

enum file_mode {
	FILE_EXCLUSIVE, /* no other daemon writes */
	FILE_SHARED,    /* other private daemons may write too */
	FILE_READ_ONLY,
};

struct store_file {
	char *path; /* absolute, with no links */
	char *wal_path;
	char *index_path;
	enum file_mode mode;
	int fd;
	struct file_gate *gate;
};

/*
 * Opens the file, and creates it unless the mode is read-only. Returns -EPROTO for a foreign or
 * newer file, which SQLite then never sees. In shared mode it holds the setup lock until store_open
 * has run. Closing any descriptor of a file drops the process's SQLite locks on it, so free *out
 * only after the store and every snapshot.
 */
int file_open(const char *path, enum file_mode mode, struct store_file **out,
	      struct failure *failure);
void file_free(struct store_file *file);
/*
 * Does what file_open does for whatever is at the path now, and keeps the descriptor's number. The
 * process must have no connection to the file.
 */
int file_reopen(const struct store_file *file, struct failure *failure);

/* Returns the inode at a path, or 0 if there is none. */
uint64_t file_inode_at(const char *path);
/* Returns when the open file was last modified, or 0 if that is not known. */
uint64_t file_modified_ns(const struct store_file *file);
/* Returns whether the path still leads to the file that was opened. */
bool file_is_at_path(const struct store_file *file);
/* Returns whether the WAL and its index are still those that the writer has open. */
bool file_wal_is_at_path(const struct store_file *file);

/* Returns 0 if this build can read that version, and otherwise sets and returns -EPROTO. */
int file_check_version(const struct store_file *file, int64_t version, struct failure *failure);
/* Waits for the lock under which daemons set the file up one at a time, or releases it. */
void file_lock_setup(const struct store_file *file, bool locked);
/* Returns whether another daemon has the file open for writing. */
bool file_has_other_writer(const struct store_file *file);

/* Returns the size of the database, its WAL, the WAL's index and any files set aside. */
uint64_t file_disk_bytes(const struct store_file *file);
uint64_t file_wal_bytes(const struct store_file *file);
/* Returns the size of the file system that the file is on, or 0 if that is not known. */
uint64_t file_system_bytes(const struct store_file *file);
