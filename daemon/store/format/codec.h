/* Converts blocks to and from their stored bytes, without loss. codec.c has the layout. */
#pragma once

#include "daemon/store/format/block.h"
#include "daemon/store/format/planes.h"

/* Version 1 has the same layout, with no column after COLUMN_SELF, so one decoder reads both. */
#define CODEC_VERSION 2
#define CODEC_OLDEST_VERSION 1
#define CODEC_CHECKSUM_BYTES 8
/* Neither statistics nor the guesses of other columns depend on the optional columns. */
#define CODEC_BIT_IF_DETAIL(id, tag, name, role, ...) COLUMN_IF_DETAIL(role, COLUMN_BIT(tag) |)
#define CODEC_OPTIONAL_COLUMNS \
	((RECORD_COLUMNS(CODEC_BIT_IF_DETAIL) COLUMN_BIT(COLUMN_DEPTH)) & ~COLUMN_BIT(COLUMN_BYTES))
/* Beside its columns, a block has these two parts that decoding can leave out. */
#define CODEC_METRICS (1U << 30)
/* Without this part, each shape has its name, and zeros for its grid and all other fields. */
#define CODEC_SHAPE_FIELDS (1U << 31)
#define CODEC_ALL_PARTS (~0U)
/* These columns say what ran, when and where. Decoding the starts takes all of them. */
#define CODEC_TIMES                                                                          \
	(COLUMN_BIT(COLUMN_SHAPE) | COLUMN_BIT(COLUMN_START) | COLUMN_BIT(COLUMN_DURATION) | \
	 COLUMN_BIT(COLUMN_DEVICE) | COLUMN_BIT(COLUMN_STREAM) | COLUMN_BIT(COLUMN_THREAD))

/* This is working memory for one thread. All zeros is a new one. */
struct codec {
	struct planes planes;
	struct buffer header;
	struct buffer values;
	/*
	 * Decoding leaves out the columns and parts that have their bit set here, except for
	 * columns that the guess of a wanted one rests on. The checksum is always that of the whole
	 * block.
	 */
	unsigned unwanted_columns;
};

void codec_release(struct codec *codec);

/* Replaces the content of `out` with the block, which must not be empty. Returns 0 or -ENOMEM. */
int codec_encode(struct codec *codec, const struct block *block, struct buffer *out);
/*
 * Returns 0, -ENOMEM, or -EBADMSG if the bytes are damaged. The caller releases *block, also after
 * a failure.
 */
int codec_decode(struct codec *codec, struct cursor in, struct block *block);
