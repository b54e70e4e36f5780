/* Compresses and decompresses a column of 64-bit values. planes.c has the layout. */
#pragma once

#include "proto/util/buffer.h"

/* This is zstd's working memory, for one thread. All zeros is a new one. */
struct planes {
	struct ZSTD_CCtx_s *compressor;
	struct ZSTD_DCtx_s *decompressor;
	struct buffer scratch;
};

void planes_release(struct planes *planes);

/* Appends at least one value to `out`. A lack of memory sets out->failed. */
void planes_encode(struct planes *planes, const uint64_t *values, size_t count, struct buffer *out);
/* Appends the bytes, compressed if that is shorter. A lack of memory sets out->failed. */
void planes_encode_bytes(struct planes *planes, const uint8_t *bytes, size_t count,
			 struct buffer *out);

/* Reads `count` values. Returns 0, -ENOMEM, or -EBADMSG if they are damaged. */
int planes_decode(struct planes *planes, struct cursor *in, size_t count, uint64_t *values);
/*
 * Points *bytes at `count` bytes, which are valid until the next call. Returns 0, -ENOMEM, or
 * -EBADMSG if they are damaged.
 */
int planes_decode_bytes(struct planes *planes, struct cursor *in, size_t count,
			const uint8_t **bytes);
/* Moves the cursor past a column of `count` values. Returns 0 or -EBADMSG. */
int planes_skip(struct cursor *in, size_t count);
