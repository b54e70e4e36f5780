/* Tests the one JSON escaper. */
#include "proto/util/array.h"
#include "proto/util/json_string.h"
#include "proto/util/text_buffer.h"
#include "tests/unit/unit.h"

static bool always(uint32_t code)
{
	(void)code;
	return true;
}

static const struct {
	const char *text;
	bool (*needs_code)(uint32_t code);
	const char *json;
} cases[] = {
	{"", NULL, "\"\""},
	{"a\"b\\c\n", NULL, "\"a\\\"b\\\\c\\u000a\""},
	{"\xc3\xa9\xf0\x9f\x99\x82", NULL, "\"\xc3\xa9\xf0\x9f\x99\x82\""},
	{"\xff\xc3", NULL, "\"\\\\xff\\\\xc3\""},
	{"a\"\\\xc3\xa9\xf0\x9f\x99\x82", always, "\"a\\u0022\\u005c\\u00e9\\ud83d\\ude42\""},
};

START_TEST(any_bytes_become_a_json_string)
{
	struct buffer out = {0};
	json_string_append(&out, cases[_i].text, cases[_i].needs_code);
	ck_assert_str_eq(text_finish(&out), cases[_i].json);
	buffer_release(&out);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, any_bytes_become_a_json_string, 0, ARRAY_LENGTH(cases));
}
