/* Escapes text for terminals, JSON and CSV, and measures and shortens it by terminal columns. */
#include "tools/kprofctl/output/escape.h"

#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

#include "proto/util/array.h"
#include "proto/util/json_string.h"
#include "proto/util/text.h"
#include "proto/util/text_buffer.h"

#define CUT_MARK ".."

/* Characters that are invisible, or change the direction, line or width of their neighbours. */
static const struct {
	uint32_t first;
	uint32_t last;
} invisible_ranges[] = {
	{0x7f, 0x9f},     {0xad, 0xad},     {0x61c, 0x61c},     {0x180e, 0x180e},
	{0x200b, 0x200f}, {0x2028, 0x202e}, {0x2060, 0x206f},   {0xfe00, 0xfe0f},
	{0xfeff, 0xfeff}, {0xfff9, 0xfffb}, {0xe0000, 0xe01ef},
};

void escape_setup(void)
{
	if (!setlocale(LC_CTYPE, "C.UTF-8"))
		setlocale(LC_CTYPE, "");
}

static bool is_safe(struct text_character character)
{
	if (character.code < 0x7f || character.stray)
		return character.code >= ' ' && !character.stray;
	for (size_t i = 0; i < ARRAY_LENGTH(invisible_ranges); i++)
		if (character.code >= invisible_ranges[i].first &&
		    character.code <= invisible_ranges[i].last)
			return false;
	return wcwidth((wchar_t)character.code) >= 0;
}

static size_t character_width(struct text_character character)
{
	int width = character.code < 0x7f ? 1 : wcwidth((wchar_t)character.code);
	return width < 0 ? 1 : (size_t)width;
}

static void append_code(struct buffer *out, const char *prefix, int digits, uint32_t code)
{
	char text[16];
	int length = snprintf(text, sizeof(text), "%s%0*x", prefix, digits, code);
	buffer_append(out, text, (size_t)length);
}

static void format_visible(struct buffer *out, struct text_character character)
{
	uint32_t code = character.code;
	if (code == '\n')
		buffer_append(out, "\\n", 2);
	else if (code == '\r')
		buffer_append(out, "\\r", 2);
	else if (code == '\t')
		buffer_append(out, "\\t", 2);
	else if (code < 0x80 || character.stray)
		append_code(out, "\\x", 2, code);
	else if (code <= 0xffff)
		append_code(out, "\\u", 4, code);
	else
		append_code(out, "\\U", 8, code);
}

static void append_visible(struct buffer *out, const char *text, bool double_quotes)
{
	for (;;) {
		const char *plain = text;
		while (*text >= ' ' && *text < 0x7f && *text != '"')
			text++;
		buffer_append(out, plain, (size_t)(text - plain));
		if (!*text)
			return;

		if (*text == '"' && double_quotes)
			buffer_append(out, "\"", 1);
		struct text_character character = text_character_at(text);
		if (is_safe(character))
			buffer_append(out, text, character.bytes);
		else
			format_visible(out, character);
		text += character.bytes;
	}
}

void escape_visible(struct buffer *out, const char *text)
{
	append_visible(out, text, false);
}

static bool is_unsafe_code(uint32_t code)
{
	return !is_safe((struct text_character){.code = code});
}

void escape_json(struct buffer *out, const char *text)
{
	json_string_append(out, text, is_unsafe_code);
}

void escape_csv(struct buffer *out, const char *text)
{
	char first = text[strspn(text, " ")];
	/* Some spreadsheets split fields at a semicolon. */
	bool quoted = !*text || strpbrk(text, "\",;");
	if (quoted)
		buffer_append(out, "\"", 1);
	if (first && strchr("=+-@", first))
		buffer_append(out, "'", 1);
	append_visible(out, text, true);
	if (quoted)
		buffer_append(out, "\"", 1);
}

/* Moves past as many characters as fit in `room` columns, and returns their width. */
static size_t advance(const char **text, size_t room)
{
	size_t width = 0;
	while (**text) {
		struct text_character character = text_character_at(*text);
		if (character_width(character) > room - width)
			break;
		width += character_width(character);
		*text += character.bytes;
	}
	return width;
}

size_t escape_width(const char *visible)
{
	return advance(&visible, SIZE_MAX);
}

static void cut(struct buffer *out, const char *visible, size_t width, bool keep_end)
{
	const size_t mark = strlen(CUT_MARK);
	const char *rest = visible;
	size_t rest_width = escape_width(visible);
	if (rest_width > width) {
		size_t room = width > mark ? width - mark : 0;
		size_t head = advance(&rest, keep_end ? room - room * 2 / 5 : room);
		buffer_append(out, visible, (size_t)(rest - visible));
		buffer_append(out, CUT_MARK, width < mark ? width : mark);
		for (rest_width -= head; rest_width > (keep_end ? room - head : 0);) {
			size_t passed = advance(&rest, 1);
			rest_width -= passed ? passed : advance(&rest, 2);
		}
	}
	buffer_append(out, rest, strlen(rest));
}

void escape_shorten(struct buffer *out, const char *visible, size_t width)
{
	cut(out, visible, width, true);
}

void escape_truncate(struct buffer *out, const char *visible, size_t width)
{
	cut(out, visible, width, false);
}

void escape_shell(struct buffer *out, const char *text)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				    "0123456789_-+=.,:/@";
	bool quoted = !*text || text[strspn(text, plain)];
	text_append(out, quoted ? "'" : "");
	for (; *text; text++)
		if (*text == '\'')
			text_append(out, "'\\''");
		else
			buffer_append(out, text, 1);
	text_append(out, quoted ? "'" : "");
}
