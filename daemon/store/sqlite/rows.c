/* Decodes the blocks and the protobuf messages that rows hold as blobs. */
#include "daemon/store/sqlite/rows.h"

#include <errno.h>
#include <string.h>

#include "daemon/base/unpack.h"
#include "proto/util/text.h"
#include "proto/wire/message_copy.h"

/* Sets *bytes, which last until finish_reading. A block that is missing or unreadable has none. */
static sqlite3_stmt *begin_reading(struct db *db, int64_t id, struct cursor *bytes)
{
	sqlite3_stmt *query =
		DB_QUERY(db, "SELECT version, data FROM blocks WHERE id = ?", DB_INT(id));
	int version = db_row(db, query) ? sqlite3_column_int(query, 0) : 0;
	*bytes = (struct cursor){0};
	if (version >= CODEC_OLDEST_VERSION && version <= CODEC_VERSION)
		*bytes = db_blob(db, query, 1);
	return query;
}

static int finish_reading(struct db *db, sqlite3_stmt *query, int rc)
{
	sqlite3_reset(query);
	/* The damage may be in the links between the block's own pages. */
	if (db->failure.code == -EUCLEAN && !db->strict)
		db->failure = (struct failure){0};
	return rc == -EBADMSG && !db->failure.code ? rc : db_check(db, rc);
}

int rows_read_block(struct db *db, struct codec *codec, int64_t id, struct block *block)
{
	*block = (struct block){0};
	if (db->failure.code)
		return db->failure.code;
	struct cursor bytes;
	sqlite3_stmt *query = begin_reading(db, id, &bytes);
	return finish_reading(db, query, codec_decode(codec, bytes, block));
}

int rows_copy_block(struct db *db, int64_t id, struct buffer *out)
{
	if (db->failure.code)
		return db->failure.code;
	struct cursor bytes;
	sqlite3_stmt *query = begin_reading(db, id, &bytes);
	if (bytes.remaining == 0)
		return finish_reading(db, query, -EBADMSG);
	buffer_append(out, bytes.data, bytes.remaining);
	return finish_reading(db, query, out->failed ? -ENOMEM : 0);
}

bool rows_text_is_sound(const char *text)
{
	for (size_t left = text ? strlen(text) : 0, bytes; left; text += bytes, left -= bytes) {
		bytes = (uint8_t)*text < 0x80 ? 1
					      : text_character_bytes((const uint8_t *)text, left);
		if (bytes == 0)
			return false;
	}
	return true;
}

bool rows_name_is_sound(int kind, const char *category, const char *name)
{
	return kind >= 0 && kind < KIND_COUNT && name && rows_text_is_sound(name) &&
	       rows_text_is_sound(category);
}

/* NOLINTNEXTLINE(misc-no-recursion): the stored messages are two levels deep */
static bool has_sound_texts(const ProtobufCMessage *message)
{
	bool sound = true;
	for (unsigned i = 0; message && i < message->descriptor->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
		if (field->type != PROTOBUF_C_TYPE_STRING && field->type != PROTOBUF_C_TYPE_MESSAGE)
			continue;
		void *const *values = (void *const *)((const char *)message + field->offset);
		size_t count = 1;
		if (field->label == PROTOBUF_C_LABEL_REPEATED) {
			memcpy(&count, (const char *)message + field->quantifier_offset,
			       sizeof(count));
			values = *values;
		}
		for (size_t item = 0; item < count; item++)
			sound &= field->type == PROTOBUF_C_TYPE_STRING
					 ? rows_text_is_sound(values[item])
					 : has_sound_texts(values[item]);
	}
	return sound;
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
	if (rc == -ENOMEM)
		db_check(db, rc);
	if (rc < 0 || has_sound_texts(message))
		return message;
	protobuf_c_message_free_unpacked(message, NULL);
	return NULL;
}

Kprof__Source *rows_identity(struct db *db, sqlite3_stmt *query, int column, uint32_t uid,
			     bool *damaged)
{
	Kprof__Source *source = rows_unpack(db, query, column, &kprof__source__descriptor);
	*damaged = !db->failure.code &&
		   (!source || source->uid != uid || sqlite3_column_bytes(query, column) == 0);
	if (!*damaged)
		return source;
	kprof__source__free_unpacked(source, NULL);
	Kprof__Source unknown = KPROF__SOURCE__INIT;
	unknown.has_uid = true;
	unknown.uid = uid;
	unknown.program = "(damaged)";
	source = message_copy(&unknown.base);
	db_check(db, source ? 0 : -ENOMEM);
	return source;
}

void rows_pack(struct db *db, const ProtobufCMessage *message, struct buffer *out)
{
	buffer_clear(out);
	if (buffer_reserve(out, protobuf_c_message_get_packed_size(message)))
		out->length = protobuf_c_message_pack(message, out->data);
	else
		db_check(db, -ENOMEM);
}
