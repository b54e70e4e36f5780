/* The main function of every unit test, which fails if a file registers no test. */
#include "tests/unit/unit.h"

#include <errno.h>
#include <stdlib.h>

#define TIMEOUT_SECONDS 300

bool unit_is_quick(void)
{
	const char *value = getenv("KPROF_TEST_QUICK");
	return value && *value;
}

uint64_t unit_random(uint64_t *state)
{
	uint64_t value = *state += 0x9e3779b97f4a7c15;
	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

int main(void)
{
	TCase *tests = tcase_create("tests");
	tcase_set_timeout(tests, TIMEOUT_SECONDS);
	unit_add_tests(tests);

	Suite *suite = suite_create(program_invocation_short_name);
	suite_add_tcase(suite, tests);
	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_NORMAL);
	int passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
	srunner_free(runner);
	return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
