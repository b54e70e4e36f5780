/* Reads and packs the blobs that both the writer and snapshots need. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "daemon/store/format/codec.h"
#include "daemon/store/sqlite/db.h"

/*
 * Returns the sticky error, or -EBADMSG, which does not stick, if the block is damaged or missing.
 * The caller releases *block, also after a failure.
 */
int rows_read_block(struct db *db, struct codec *codec, int64_t id, struct block *block);

/* Returns the message in a column, which the caller frees, or NULL after a failure. */
void *rows_unpack(struct db *db, sqlite3_stmt *query, int column,
		  const ProtobufCMessageDescriptor *descriptor);
/* Replaces the content of `out` with the message. */
void rows_pack(struct db *db, const ProtobufCMessage *message, struct buffer *out);
