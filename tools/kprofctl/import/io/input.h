/* Reads a file's content once from start to end, so it may be a pipe. It unpacks gzip and zstd. */
#pragma once

#include <errno.h>
#include <stdint.h>
#include <sys/types.h>

#include "proto/util/failure.h"
#include "tools/kprofctl/import/io/scratch.h"

#define INPUT_PEEK_BYTES 512
#define INPUT_DIGEST_BYTES 16

struct input;

/* Its function is called after each read, with the number of the file's own bytes so far. */
struct input_watcher {
	void (*advanced)(void *context, uint64_t bytes);
	void *context;
	/* If it is set, it gets the file's own bytes as they are read. */
	void (*copy)(void *context, const uint8_t *bytes, size_t length);
};

/* The file is no trace at all, as opposed to a trace that is damaged or unreadable. */
#define INPUT_NOT_A_TRACE (-ENOMSG)

/* Records in `failure` that the file is no trace, and why. Returns INPUT_NOT_A_TRACE. */
int input_refuse(struct failure *failure, const char *cause);

/*
 * Starts to read fd. The caller owns *out, which borrows fd and `failure`, and describes every
 * later error in `failure`. `watcher` may be NULL. Returns 0 or a negative errno.
 */
int input_open(int fd, const struct input_watcher *watcher, struct failure *failure,
	       struct input **out);

/*
 * Returns the first INPUT_PEEK_BYTES of the content, or all if it is shorter, without consuming
 * them.
 */
const uint8_t *input_peek(const struct input *input, size_t *length);

/* Reads `capacity` bytes, or fewer at the end. Returns their number, or a negative errno. */
ssize_t input_read(struct input *input, void *buffer, size_t capacity);

/*
 * Makes the whole content readable at any offset through `content`, which must be empty. The caller
 * releases it, also after a failure. A plain file is neither copied nor read. Nothing may have been
 * read from the input yet. Returns 0 or a negative errno.
 */
int input_keep(struct input *input, struct scratch *content);

/* Reads to the end, so that the digest covers everything. Returns 0 or a negative errno. */
int input_skip_rest(struct input *input);

/* Reads a compressed file to its end, to verify its checksums. Returns 0 or a negative errno. */
int input_verify(struct input *input);

/* Sets `digest` to a hash of the content that has been read. */
void input_digest(const struct input *input, uint8_t digest[INPUT_DIGEST_BYTES]);
void input_free(struct input *input);
