/* Tests that any bytes become text that is harmless on a terminal. */
#include <string.h>

#include "proto/util/array.h"
#include "proto/util/text.h"
#include "proto/util/text_buffer.h"
#include "tests/unit/unit.h"
#include "tools/kprofctl/output/escape.h"

#define WIDE "\xe8\xa1\x8c"
#define ACCENT "\xcc\x81"

static void shorten_to_8(struct buffer *out, const char *text)
{
	escape_shorten(out, text, 8);
}

static const struct {
	void (*escape)(struct buffer *out, const char *text);
	const char *text;
	const char *expected;
} cases[] = {
	{escape_visible, "a\"b\\ " WIDE, "a\"b\\ " WIDE},
	{escape_visible, "a\n\r\t\x1b[2J\x7f", "a\\n\\r\\t\\x1b[2J\\x7f"},
	{escape_visible, "\xc2\x9b\xe2\x80\x8f\xe2\x80\xa8", "\\u009b\\u200f\\u2028"},
	{escape_visible, "\xf3\xa0\x81\x81", "\\U000e0041"},
	{escape_visible, "\x9b\xc0\xaf\xed\xa0\x80\xe8\xa1",
	 "\\x9b\\xc0\\xaf\\xed\\xa0\\x80\\xe8\\xa1"},
	{escape_json, "a\"b\\ " WIDE, "\"a\\\"b\\\\ " WIDE "\""},
	{escape_json, "\n\xc2\x9b\xf3\xa0\x81\x81", "\"\\u000a\\u009b\\udb40\\udc41\""},
	{escape_json, "\xff", "\"\\\\xff\""},
	{escape_csv, "plain name", "plain name"},
	{escape_csv, "", "\"\""},
	{escape_csv, "f<a, \"b\">", "\"f<a, \"\"b\"\">\""},
	{escape_csv, "=1+1", "'=1+1"},
	{escape_csv, "+1", "'+1"},
	{escape_csv, "  -1", "'  -1"},
	{escape_csv, "@SUM(A1,A2)", "\"'@SUM(A1,A2)\""},
	{escape_csv, "\t=1\r\n", "\\t=1\\r\\n"},
	{escape_csv, "a;=1", "\"a;=1\""},
	{shorten_to_8, "12345678", "12345678"},
	{shorten_to_8, "123456789", "1234..89"},
	{shorten_to_8, "a" WIDE WIDE WIDE WIDE WIDE, "a" WIDE ".." WIDE},
	{shorten_to_8, "123e" ACCENT "5678e" ACCENT, "123e" ACCENT "..8e" ACCENT},
};

START_TEST(text_is_spelled_harmlessly)
{
	escape_setup();
	struct buffer out = {0};
	cases[_i].escape(&out, cases[_i].text);
	ck_assert_str_eq(text_finish(&out), cases[_i].expected);
	buffer_release(&out);
}
END_TEST

static void assert_clean(const struct buffer *text)
{
	for (size_t at = 0, step; at < text->length; at += step) {
		const uint8_t *bytes = text->data + at;
		step = text_character_bytes(bytes, text->length - at);
		bool control =
			bytes[0] < ' ' || bytes[0] == 0x7f || (bytes[0] == 0xc2 && bytes[1] < 0xa0);
		if (step == 0 || control)
			ck_abort_msg("byte %zu is unsafe", at);
	}
}

START_TEST(any_bytes_become_clean_text_that_fits)
{
	static const char *const pieces[] = {WIDE, ACCENT, "\xc2", "\x9b", "\xf0\x9f\x9a\x80", "a"};
	escape_setup();
	uint64_t seed = 1;
	for (int round = 0; round < 3000; round++) {
		struct buffer text = {0};
		struct buffer visible = {0};
		struct buffer others = {0};
		for (uint64_t left = unit_random(&seed) % 20; left > 0; left--) {
			uint64_t choice = unit_random(&seed);
			char byte[2] = {(char)(choice >> 8)};
			text_append(&text, choice % 2
						   ? byte
						   : pieces[(choice >> 8) % ARRAY_LENGTH(pieces)]);
		}
		size_t width = unit_random(&seed) % 30;
		escape_visible(&visible, text_finish(&text));
		escape_shorten(&others, text_finish(&visible), width);
		ck_assert_uint_le(escape_width(text_finish(&others)), width);
		escape_json(&others, text_finish(&text));
		escape_csv(&others, text_finish(&text));
		assert_clean(&visible);
		assert_clean(&others);
		buffer_release(&text);
		buffer_release(&visible);
		buffer_release(&others);
	}
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, text_is_spelled_harmlessly, 0, ARRAY_LENGTH(cases));
	tcase_add_test(tests, any_bytes_become_clean_text_that_fits);
}
