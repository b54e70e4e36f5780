/*
 * Keeps a daemon's readers out of its file while the writer puts another file in its place, and
 * lets them tell the writer of damage. A reader that opened the new file beside the old WAL would
 * read a mixture of the two.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Any thread may read the atomic fields. Only the writer sets them, except for damage_seen. */
struct file_gate {
	pthread_rwlock_t readers;
	/* No reader may start, and those that are reading must stop. */
	atomic_bool closed;
	/* It rises with each new file. Ids from one file mean nothing in the next. */
	atomic_uint generation;
	atomic_bool damage_seen;
	/* These are the inodes that the writer has open, or 0. */
	_Atomic uint64_t wal_inode;
	_Atomic uint64_t index_inode;
	/* The file had this time of modification when the writer last found it to be its own. */
	_Atomic uint64_t checked_modified_ns;
	/* The damaged files that were set aside take this much. */
	_Atomic uint64_t set_aside_bytes;
};

/* Returns whether the calling thread may read. If so, it must call file_gate_leave. */
bool file_gate_enter(struct file_gate *gate);
void file_gate_leave(struct file_gate *gate);

/* Turns new readers away, and waits until the others have left. */
void file_gate_close(struct file_gate *gate);
/* Lets readers in again, to a new generation of the file. */
void file_gate_open(struct file_gate *gate);
