/* Tests deep copies of protobuf messages. */
#include "proto/common.pb-c.h"
#include "proto/wire/message_copy.h"
#include "tests/unit/unit.h"

START_TEST(a_copy_outlives_changes_to_the_original)
{
	char value[] = "vision";
	Kprof__Label label = KPROF__LABEL__INIT;
	label.key = "team";
	label.value = value;
	Kprof__Label *copy = message_copy(&label.base);
	value[0] = 'X';
	ck_assert_str_eq(copy->key, "team");
	ck_assert_str_eq(copy->value, "vision");
	kprof__label__free_unpacked(copy, NULL);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_copy_outlives_changes_to_the_original);
}
