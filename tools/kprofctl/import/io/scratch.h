/* Bytes that are appended and read back, in a nameless file that is made only once it is needed. */
#pragma once

#include "proto/util/buffer.h"
#include "proto/util/failure.h"

/* All zeros is an empty one. */
struct scratch {
	int fd;
	bool has_file;
	uint64_t written_bytes;
	struct buffer tail;
};

/* TMPDIR, or /tmp. */
const char *scratch_dir(void);

/* Has an empty one stand for the start of a file that exists, only to be read. Borrows fd. */
int scratch_adopt(struct scratch *scratch, int fd, uint64_t bytes);
uint64_t scratch_size(const struct scratch *scratch);
int scratch_append(struct scratch *scratch, const void *data, size_t bytes);
/* The range must have been appended. */
int scratch_read(const struct scratch *scratch, uint64_t offset, void *data, size_t bytes);
void scratch_release(struct scratch *scratch);

/* Records in `failure` what an error of a temporary file means to the user. Returns `rc`. */
int scratch_explain(int rc, struct failure *failure);
