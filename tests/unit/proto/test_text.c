/* Tests the cleaning of text and the parsing of numbers. */
#include <errno.h>
#include <stdlib.h>

#include "proto/util/array.h"
#include "proto/util/text.h"
#include "tests/unit/unit.h"

static const struct {
	const char *bytes;
	size_t length;
	const char *text;
} spellings[] = {
	{"", 0, ""},
	{"a\n\xc3\xa9\xf0\x9f\x99\x82", 8, "a\n\xc3\xa9\xf0\x9f\x99\x82"},
	{"a\0b", 3, "a\\x00b"},
	{"\xff", 1, "\\xff"},
	{"\xc0\xaf", 2, "\\xc0\\xaf"},
	{"\xed\xa0\x80", 3, "\\xed\\xa0\\x80"},
	{"x\xe2\x82", 3, "x\\xe2\\x82"},
};

START_TEST(stray_bytes_are_spelled_out)
{
	char *text = text_from_bytes(spellings[_i].bytes, spellings[_i].length);
	ck_assert_str_eq(text, spellings[_i].text);
	free(text);
}
END_TEST

START_TEST(a_number_is_digits_and_nothing_else)
{
	uint64_t value = 0;
	ck_assert_int_eq(text_parse_unsigned("18446744073709551615", UINT64_MAX, &value), 0);
	ck_assert_uint_eq(value, UINT64_MAX);
	ck_assert_int_eq(text_parse_unsigned("18446744073709551616", UINT64_MAX, &value), -ERANGE);
	ck_assert_int_eq(text_parse_unsigned("11", 10, &value), -ERANGE);
	ck_assert_int_eq(text_parse_unsigned("-1", 10, &value), -EINVAL);
	ck_assert_int_eq(text_parse_unsigned("", 10, &value), -EINVAL);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, stray_bytes_are_spelled_out, 0, ARRAY_LENGTH(spellings));
	tcase_add_test(tests, a_number_is_digits_and_nothing_else);
}
