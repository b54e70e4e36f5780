/* Reading what both halves of the store, the writer and the snapshots, need. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "daemon/store/format/codec.h"
#include "daemon/store/sqlite/db.h"

/* The caller releases *block, also after a failure. -EBADMSG, which does not stick: damaged. */
int rows_read_block(struct db *db, struct codec *codec, int64_t id, struct block *block);

/* A column that holds a message, or NULL after a failure. The caller frees it. */
void *rows_unpack(struct db *db, sqlite3_stmt *query, int column,
		  const ProtobufCMessageDescriptor *descriptor);
/* Replaces the content of `out` with the message. */
void rows_pack(struct db *db, const ProtobufCMessage *message, struct buffer *out);
