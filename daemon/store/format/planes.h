/* Compression of a column: its bytes of equal weight form a plane, and each plane is packed alone.
 */
#pragma once

#include "proto/util/buffer.h"

/* zstd's working memory. All zeros is a new one. For one thread. */
struct planes {
	struct ZSTD_CCtx_s *compressor;
	struct ZSTD_DCtx_s *decompressor;
	struct buffer scratch;
};

void planes_release(struct planes *planes);

/* Failures show in out->failed. */
void planes_encode(struct planes *planes, const uint64_t *values, size_t count, struct buffer *out);
void planes_encode_bytes(struct planes *planes, const uint8_t *bytes, size_t count,
			 struct buffer *out);

/* -EBADMSG: damaged. */
int planes_decode(struct planes *planes, struct cursor *in, size_t count, uint64_t *values);
/* *bytes is valid until the next call. */
int planes_decode_bytes(struct planes *planes, struct cursor *in, size_t count,
			const uint8_t **bytes);
/* Passes over what planes_decode would read. */
int planes_skip(struct cursor *in, size_t count);
