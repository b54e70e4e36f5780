/* The names and shapes of a connection, numbered in the order in which they were first seen. */
#pragma once

#include "client-lib/sender/frame_queue.h"
#include "proto/model/shape.h"

/* A name says what a record is called. Its text is borrowed for the length of a call. */
struct name {
	Kprof__Kind kind;
	uint32_t length;
	const char *text;
	const char *category; /* Only a range or a collective can have one. */
	/*
	 * Start these as zero. They remember the last look-up, so passing the same struct again,
	 * unchanged, saves hashing the text. That holds across resets and across senders, and
	 * saves 5 to 13% of the library's time for a CUPTI record.
	 */
	uint64_t generation;
	uint32_t number;
};

/* A zeroed struct is an empty dictionary. */
struct dictionary {
	struct name_entry *names;
	struct shape_entry *shapes;
	size_t text_bytes;
	/*
	 * It finds recently used shapes by a hash that is cheaper than that of `shapes`. That saves
	 * 4% of the library's time for a CUPTI record.
	 */
	struct shape_entry **recent;
	/* It is unique in the process, and new after each reset. It is 0 until there is a name. */
	uint64_t generation;
	/* These are the first entries that are in no frame yet. */
	struct name_entry *unsent_name;
	struct shape_entry *unsent_shape;
	bool reset_unsent;
};

/*
 * Returns the number of this name with this shape, and adds them if they are new. Returns -ENOSPC
 * if the dictionary is full and must be reset first, or -ENOMEM.
 */
int dictionary_intern(struct dictionary *dictionary, struct name *name, const struct shape *shape);
/* Queues the entries that are new. After a failure it goes on where it stopped. */
int dictionary_send(struct dictionary *dictionary, struct frame_queue *queue);
/* Frees all entries. The next definitions tell the daemon to do the same. */
void dictionary_reset(struct dictionary *dictionary);
