/* The names and shapes of a connection, numbered in the order in which they were first seen. */
#pragma once

#include "client-lib/sender/frame_queue.h"
#include "proto/model/shape.h"

/* What a record is called. The text is borrowed for the length of a call. */
struct name {
	Kprof__Kind kind;
	uint32_t length;
	const char *text;
	const char *category; /* ranges only, or NULL */
	/*
	 * Start these as zero. They remember the last look-up, so passing the same struct again,
	 * unchanged, saves hashing the text. That holds across resets and across senders.
	 */
	uint64_t generation;
	uint32_t number;
};

/* All zeros is an empty one. */
struct dictionary {
	struct name_entry *names;
	struct shape_entry *shapes;
	size_t text_bytes;
	/* Shapes that were used lately, by a hash that is cheaper than the table's. */
	struct shape_entry **recent;
	/* Unique in the process, and new after each reset. 0 until there is a name. */
	uint64_t generation;
	/* The first entries that are in no frame yet. */
	struct name_entry *unsent_name;
	struct shape_entry *unsent_shape;
	bool reset_unsent;
};

/* The number of this name with this shape. -ENOSPC: reset the dictionary first. */
int dictionary_intern(struct dictionary *dictionary, struct name *name, const struct shape *shape);
/* Queues the entries that are new. After a failure it goes on where it stopped. */
int dictionary_send(struct dictionary *dictionary, struct frame_queue *queue);
/* Frees all entries. The next definitions tell the daemon to do the same. */
void dictionary_reset(struct dictionary *dictionary);
