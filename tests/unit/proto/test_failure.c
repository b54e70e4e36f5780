/* Tests the error type that the daemon and the importer share. */
#include <errno.h>
#include <string.h>

#include "proto/util/failure.h"
#include "tests/unit/unit.h"

START_TEST(the_first_error_is_kept)
{
	struct failure failure = {0};
	ck_assert_int_eq(failure_from_code(&failure, 3), 0);
	ck_assert_int_eq(failure_set(&failure, -EIO, "cannot read %s", "x"), -EIO);
	ck_assert_int_eq(failure_from_code(&failure, -ENOMEM), -ENOMEM);
	ck_assert_int_eq(failure.code, -EIO);
	ck_assert_str_eq(failure.message, "cannot read x");
}
END_TEST

START_TEST(bytes_that_are_not_utf8_stay_readable)
{
	struct failure failure = {0};
	failure_set(&failure, -EIO, "%s", "\xc3\xa9 \xff\xc3");
	ck_assert_str_eq(failure.message, "\xc3\xa9 \\xff\\xc3");
}
END_TEST

START_TEST(a_long_message_is_cut_between_characters)
{
	struct failure failure = {0};
	const int room = sizeof(failure.message) - 1;
	failure_set(&failure, -EIO, "%*s\xc3\xa9", room - 1, "");
	ck_assert_int_eq(strlen(failure.message), room - 1);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, the_first_error_is_kept);
	tcase_add_test(tests, bytes_that_are_not_utf8_stay_readable);
	tcase_add_test(tests, a_long_message_is_cut_between_characters);
}
