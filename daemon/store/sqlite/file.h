/* The database file: whether it is ours, and who may write it. Any thread may call. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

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
};

/*
 * Makes the file unless it is read-only. A foreign or newer one is refused before SQLite sees it.
 * Closing any descriptor of a file drops the process's SQLite locks on it, so free this only
 * after the store and every snapshot.
 */
int file_open(const char *path, enum file_mode mode, struct store_file **out,
	      struct failure *failure);
void file_free(struct store_file *file);

int file_check_version(const struct store_file *file, int64_t version, struct failure *failure);
/* Writers set the file up one at a time. */
void file_lock_setup(const struct store_file *file, bool locked);
bool file_has_other_writer(const struct store_file *file);

/* The database, its WAL and the WAL's index together. */
uint64_t file_disk_bytes(const struct store_file *file);
uint64_t file_wal_bytes(const struct store_file *file);
/* The size of the file system that it is on, or 0. */
uint64_t file_system_bytes(const struct store_file *file);
