/* Reads and packs the blobs that both the writer and snapshots need. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "daemon/store/format/codec.h"
#include "daemon/store/sqlite/db.h"
#include "proto/control.pb-c.h"

/*
 * Returns the sticky error, or -EBADMSG, which does not stick, if the block is damaged or missing.
 * The caller releases *block, also after a failure.
 */
int rows_read_block(struct db *db, struct codec *codec, int64_t id, struct block *block);
/* Appends a block's bytes to `out`, for codec_decode. It fails as rows_read_block does. */
int rows_copy_block(struct db *db, int64_t id, struct buffer *out);

/* The name of records whose own name was lost starts with this, and goes on with the id. */
#define ROWS_LOST_NAME "(lost name "

/* This says what may be missing from before a recovery. The values are stored. */
enum stored_loss {
	STORED_LOSS_NONE,
	STORED_LOSS_OF_OLDER_SOURCES,
	STORED_LOSS_OF_ANY_SOURCE, /* whole sources may be gone, of any job */
};

/* Returns whether a text, which may be NULL, is the valid UTF-8 that was stored. */
bool rows_text_is_sound(const char *text);
bool rows_name_is_sound(int kind, const char *category, const char *name);

/*
 * Returns the identity in a column of `sources`, which the caller frees, or NULL after a failure.
 * One that is damaged sets *damaged, and is replaced by one that has only the user.
 */
Kprof__Source *rows_identity(struct db *db, sqlite3_stmt *query, int column, uint32_t uid,
			     bool *damaged);
/*
 * Returns the message in a column, which the caller frees. Returns NULL after a failure, and also
 * if the message is damaged, which is no failure.
 */
void *rows_unpack(struct db *db, sqlite3_stmt *query, int column,
		  const ProtobufCMessageDescriptor *descriptor);
/* Replaces the content of `out` with the message. */
void rows_pack(struct db *db, const ProtobufCMessage *message, struct buffer *out);
