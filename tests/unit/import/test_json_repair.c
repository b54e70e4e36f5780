/* Tests the repair of a trace's invalid JSON, wherever the text is split. */
#include <stdio.h>
#include <string.h>

#include "proto/util/array.h"
#include "tests/unit/unit.h"
#include "tools/kprofctl/import/json/json_repair.h"

static const struct {
	const char *text;
	const char *repaired; /* NULL: unchanged */
} cases[] = {
	{"{\n\t\"a\": [null, true, -1.5e3]\r\n}", NULL},
	{"[\"\\\"\\\\\", \"\\u00e9\\ud83d\\ude42\\n\"]", NULL},
	{"[\"inf NaN \xff\"]", NULL},
	{"[\"a\tb\n\",\n\"\x1b\"]", "[\"a\\u0009b\\u000a\",\n\"\\u001b\"]"},
	{"[\"\\\"\n\"]", "[\"\\\"\\u000a\"]"},
	{"[\"C:\\users\\x\"]", "[\"C:\\u005cusers\\u005cx\"]"},
	{"[\"\\ud800x\\udc00\"]", "[\"\\u005cud800x\\u005cudc00\"]"},
	{"[inf,-inf,Infinity,NaN,-nan]", "[1e999,-1e999,1e999,1e999,-1e999]"},
	{"\"\\", "\"\\u005c"},
};

START_TEST(the_repair_is_the_same_wherever_the_text_is_split)
{
	const uint8_t *text = (const uint8_t *)cases[_i].text;
	size_t length = strlen(cases[_i].text);
	for (size_t split = 0; split <= length; split++) {
		struct json_repair repair = {0};
		uint8_t out[512] = {0};
		size_t first;
		size_t second;
		size_t seen = split + JSON_REPAIR_LOOKAHEAD;
		size_t taken = json_repair_run(&repair, text, split, seen < length ? seen : length,
					       out, &first);
		json_repair_run(&repair, text + taken, length - taken, length - taken, out + first,
				&second);
		ck_assert_str_eq((char *)out, cases[_i].repaired ?: cases[_i].text);
	}
}
END_TEST

START_TEST(the_repair_is_the_same_at_any_place_in_a_longer_text)
{
	static const char sound[] =
		"\"a name that is longer than a block\",\n\"\", \"\", 1, 2, 3, 4, 5";
	static const char after[] = ", 1, 2, 3, 4, 5, 6, 7";
	for (int indent = 0; indent < 32; indent++) {
		char text[256];
		char wanted[256];
		int length = snprintf(text, sizeof(text), "%*s%s%s%s", indent, "", sound,
				      cases[_i].text, after);
		snprintf(wanted, sizeof(wanted), "%*s%s%s%s", indent, "", sound,
			 cases[_i].repaired ?: cases[_i].text, after);
		uint8_t out[2048] = {0};
		json_repair_run(&(struct json_repair){0}, (uint8_t *)text, (size_t)length,
				(size_t)length, out, &(size_t){0});
		ck_assert_str_eq((char *)out, wanted);
	}
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, the_repair_is_the_same_wherever_the_text_is_split, 0,
			    ARRAY_LENGTH(cases));
	tcase_add_loop_test(tests, the_repair_is_the_same_at_any_place_in_a_longer_text, 0,
			    ARRAY_LENGTH(cases));
}
