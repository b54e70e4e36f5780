/* The file that an export writes. A regular file appears only once it is whole. One at a time. */
#pragma once

#include <zlib.h>

#include "proto/util/buffer.h"

/* All zeros is a closed one. */
struct destination {
	const char *name;
	gzFile file;
	/* Both NULL if it is written in place, as a pipe is. */
	char *final_path;
	char *partial_path;
	bool is_stdout;
};

/* Borrows the path. "-" is stdout, and a name that ends in .gz is gzipped. These three report. */
int destination_open(struct destination *destination, const char *path);
/* Writes the text and empties it. */
int destination_write(struct destination *destination, struct buffer *text);
/* Keeps the file only if `status` is STATUS_OK. Returns that status, or its own failure. */
int destination_close(struct destination *destination, int status);
