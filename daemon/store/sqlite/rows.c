/* Decodes the blocks and the protobuf messages that rows hold as blobs. */
#include "daemon/store/sqlite/rows.h"

#include <errno.h>

#include "daemon/base/unpack.h"

int rows_read_block(struct db *db, struct codec *codec, int64_t id, struct block *block)
{
	*block = (struct block){0};
	if (db->failure.code)
		return db->failure.code;

	int rc = -EBADMSG;
	sqlite3_stmt *query =
		DB_QUERY(db, "SELECT version, data FROM blocks WHERE id = ?", DB_INT(id));
	int version = db_row(db, query) ? sqlite3_column_int(query, 0) : 0;
	if (version >= CODEC_OLDEST_VERSION && version <= CODEC_VERSION)
		rc = codec_decode(codec, db_blob(db, query, 1), block);
	sqlite3_reset(query);
	/* The damage may be in the links between the block's own pages. */
	if (db->failure.code == -EUCLEAN)
		db->failure = (struct failure){0};
	return rc == -EBADMSG && !db->failure.code ? rc : db_check(db, rc);
}

void *rows_unpack(struct db *db, sqlite3_stmt *query, int column,
		  const ProtobufCMessageDescriptor *descriptor)
{
	struct cursor blob = db_blob(db, query, column);
	if (db->failure.code)
		return NULL;
	ProtobufCMessage *message;
	size_t bytes;
	int rc = unpack_message(descriptor, blob, &message, &bytes);
	if (rc == -EBADMSG)
		failure_set(&db->failure, -EUCLEAN, "a stored %s is damaged",
			    descriptor->short_name);
	db_check(db, rc);
	return message;
}

void rows_pack(struct db *db, const ProtobufCMessage *message, struct buffer *out)
{
	buffer_clear(out);
	if (buffer_reserve(out, protobuf_c_message_get_packed_size(message)))
		out->length = protobuf_c_message_pack(message, out->data);
	else
		db_check(db, -ENOMEM);
}
