/* Blocks to and from the bytes that are stored. Lossless. docs/reference/storage.md has the layout.
 */
#pragma once

#include "daemon/store/format/block.h"
#include "daemon/store/format/planes.h"

/* Version 1 has the same layout, with no column after COLUMN_SELF, so one decoder reads both. */
#define CODEC_VERSION 2
#define CODEC_OLDEST_VERSION 1
#define CODEC_CHECKSUM_BYTES 8
/* Neither statistics nor other columns depend on these. */
#define CODEC_BIT_IF_DETAIL(id, tag, name, role, ...) COLUMN_IF_DETAIL(role, COLUMN_BIT(tag) |)
#define CODEC_OPTIONAL_COLUMNS \
	((RECORD_COLUMNS(CODEC_BIT_IF_DETAIL) COLUMN_BIT(COLUMN_DEPTH)) & ~COLUMN_BIT(COLUMN_BYTES))

/* Working memory. All zeros is a new one. For one thread. */
struct codec {
	struct planes planes;
	struct buffer header;
	struct buffer values;
	/* A bit for each of the optional columns that decoding leaves out. */
	unsigned unwanted_columns;
};

void codec_release(struct codec *codec);

/* Replaces the content of `out`. The block must not be empty. */
int codec_encode(struct codec *codec, const struct block *block, struct buffer *out);
/* The caller releases *block, also after a failure. -EBADMSG: damaged. */
int codec_decode(struct codec *codec, struct cursor in, struct block *block);
