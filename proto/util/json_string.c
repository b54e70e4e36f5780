/* Escapes text for JSON, for kprofctl's output and the SQL extension's columns. */
#include "proto/util/json_string.h"

#include "proto/util/text.h"
#include "proto/util/text_buffer.h"

static bool is_plain(char character)
{
	return character >= ' ' && character <= '~' && character != '"' && character != '\\';
}

static void append_code(struct buffer *out, uint32_t code)
{
	if (code <= 0xffff) {
		text_append_format(out, "\\u%04x", code);
		return;
	}
	/* JSON has only 16-bit escapes, so the character becomes a surrogate pair. */
	text_append_format(out, "\\u%04x\\u%04x", 0xd800 + ((code - 0x10000) >> 10),
			   0xdc00 + (code & 0x3ff));
}

void json_string_append(struct buffer *out, const char *text, bool (*needs_code)(uint32_t code))
{
	buffer_append(out, "\"", 1);
	for (;;) {
		const char *plain = text;
		while (is_plain(*text))
			text++;
		buffer_append(out, plain, (size_t)(text - plain));
		if (!*text)
			break;

		struct text_character character = text_character_at(text);
		if (character.stray)
			text_append_format(out, "\\\\x%02x", character.code);
		else if (character.code < ' ' || (needs_code && needs_code(character.code)))
			append_code(out, character.code);
		else if (*text == '"' || *text == '\\')
			buffer_append(out, (char[]){'\\', *text}, 2);
		else
			buffer_append(out, text, character.bytes);
		text += character.bytes;
	}
	buffer_append(out, "\"", 1);
}
