/* Stores bytes that are appended and read back. It makes a temporary file only if needed. */
#pragma once

#include "proto/util/buffer.h"
#include "proto/util/failure.h"

/* A zeroed struct is empty. */
struct scratch {
	int fd;
	bool has_file;
	uint64_t written_bytes;
	struct buffer tail;
};

/* Returns the folder for temporary files: TMPDIR, or else /tmp. */
const char *scratch_dir(void);

/*
 * Makes an empty scratch a read-only view of the first `bytes` of a file. It duplicates fd. Returns
 * 0 or a negative errno.
 */
int scratch_adopt(struct scratch *scratch, int fd, uint64_t bytes);
uint64_t scratch_size(const struct scratch *scratch);
int scratch_append(struct scratch *scratch, const void *data, size_t bytes);

/* Reads bytes that were appended earlier. Returns 0 or a negative errno. */
int scratch_read(const struct scratch *scratch, uint64_t offset, void *data, size_t bytes);
void scratch_release(struct scratch *scratch);

/* Records in `failure` what an error of a temporary file means to the user. Returns `rc`. */
int scratch_explain(int rc, struct failure *failure);
