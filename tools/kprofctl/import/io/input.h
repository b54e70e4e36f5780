/* A file's content, read once from start to end, so that a pipe will do. Gzip is undone. */
#pragma once

#include <errno.h>
#include <stdint.h>
#include <sys/types.h>

#include "proto/util/failure.h"
#include "tools/kprofctl/import/io/scratch.h"

#define INPUT_PEEK_BYTES 512
#define INPUT_DIGEST_BYTES 16

struct input;

/* Is told after each read how many of the file's own bytes have been taken. */
struct input_watcher {
	void (*advanced)(void *context, uint64_t bytes);
	void *context;
};

/* The file is no trace at all, as opposed to a trace that is damaged or unreadable. */
#define INPUT_NOT_A_TRACE (-ENOMSG)

/* Records in `failure` that the file is no trace, and why. Returns INPUT_NOT_A_TRACE. */
int input_refuse(struct failure *failure, const char *cause);

/* Borrows fd, and `failure`, which every failure of this input fills in. watcher may be NULL. */
int input_open(int fd, const struct input_watcher *watcher, struct failure *failure,
	       struct input **out);
/* The first INPUT_PEEK_BYTES of the content, or all of a shorter one. Reading starts with them. */
const uint8_t *input_peek(const struct input *input, size_t *length);
/* Fills the buffer, unless the content ends first. The number of bytes, or a negative errno. */
ssize_t input_read(struct input *input, void *buffer, size_t capacity);
/*
 * Makes the whole content readable in any order, through `content`, which starts empty and which
 * the caller releases in any case. A plain file is not copied, nor read. Nothing may have been read
 * yet.
 */
int input_keep(struct input *input, struct scratch *content);
/* Reads on to the end, so that the digest is that of everything. */
int input_skip_rest(struct input *input);
/* Reads on to the end of a gzipped file, only to learn whether its checksums hold. */
int input_verify(struct input *input);
/* A hash of the content that has been read. */
void input_digest(const struct input *input, uint8_t digest[INPUT_DIGEST_BYTES]);
void input_free(struct input *input);
