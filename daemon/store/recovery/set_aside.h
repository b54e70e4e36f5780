/*
 * Puts a rebuilt file in the place of a damaged one, and looks after the files that were set aside.
 * Only the writer thread may call these functions. Those that move files need every connection of
 * this process to be closed.
 */
#pragma once

#include <limits.h>

#include "daemon/store/sqlite/file.h"

struct file_name {
	char text[PATH_MAX + 64];
};

/* Returns the path at which a new file is built. */
struct file_name set_aside_draft_name(const struct store_file *file);
/* Syncs the finished draft and marks it as complete, so that it outlasts a crash. */
int set_aside_seal_draft(const struct store_file *file);
/*
 * Sets the file and its WAL aside as *name, and moves a complete draft to its path. Returns 1 if it
 * did, and 0 if there is no such draft. After a crash at any point, calling it again finishes that.
 */
int set_aside_swap(const struct store_file *file, struct file_name *name);
/* Sets aside as *name a WAL that does not belong to the file at the path. */
int set_aside_wal(const struct store_file *file, struct file_name *name);

/* Measures the files that were set aside, for file_disk_bytes. */
void set_aside_measure(const struct store_file *file);
/* Deletes the oldest file that was set aside, with its WAL, and gives its name. */
int set_aside_delete_oldest(const struct store_file *file, struct file_name *name);
