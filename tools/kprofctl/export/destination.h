/*
 * Manages the file that an export writes. A regular file appears only once it is complete. Only one
 * destination may be open at a time, since a signal handler removes the partial file.
 */
#pragma once

#include <zlib.h>

#include "proto/util/buffer.h"

/* A zeroed destination is closed. */
struct destination {
	const char *name;
	gzFile file;
	/* Both paths are NULL if the file is written in place, as a pipe is. */
	char *final_path;
	char *partial_path;
	bool is_stdout;
};

/*
 * Opens `path`, which it borrows. "-" is stdout, and a name that ends in .gz implies `gzip`. The
 * caller closes the destination, also after a failure. Returns an exit status, and prints any
 * error.
 */
int destination_open(struct destination *destination, const char *path, bool gzip);

/* Writes the text and empties the buffer. Returns an exit status, and prints any error. */
int destination_write(struct destination *destination, struct buffer *text);

/*
 * Closes the file, and keeps it only if `status` is STATUS_OK. Returns that status, unless closing
 * fails: then it prints why and returns a failure.
 */
int destination_close(struct destination *destination, int status);
