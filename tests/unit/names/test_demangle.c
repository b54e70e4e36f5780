/* Tests that kernel names are demangled as PyTorch spells them. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "daemon/names/demangle.h"
#include "proto/util/array.h"
#include "tests/unit/unit.h"

#define SAXPY "_Z5saxpyIfEviT_PKS0_PS0_"
#define SAXPY_TEXT "void saxpy<float>(int, float, float const*, float*)"

static char crafted[2 * DEMANGLE_MAX_INPUT_BYTES];
static size_t crafted_length;

static void craft(const char *text, int times)
{
	for (int i = 0; i < times; i++)
		crafted_length = (size_t)(stpcpy(crafted + crafted_length, text) - crafted);
}

/* Types that each hold the one before twice. Substitution number `pair` is the template. */
static void craft_doubling(int pair, int times)
{
	static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
	craft("1BIiiE", 1);
	for (int i = pair + 1; i <= pair + times; i++) {
		char type[32];
		snprintf(type, sizeof(type), "S%c_IS%c%c_S%c%c_E", digits[pair], digits[i / 36],
			 digits[i % 36], digits[i / 36], digits[i % 36]);
		craft(type, 1);
	}
}

static void expect(const char *name, const char *text)
{
	char *demangled;
	ck_assert_int_eq(demangle(name, &demangled), 0);
	ck_assert_pstr_eq(demangled, text);
	free(demangled);
}

static size_t demangled_length(const char *name)
{
	char *demangled;
	ck_assert_int_eq(demangle(name, &demangled), 0);
	size_t length = demangled ? strlen(demangled) : 0;
	free(demangled);
	return length;
}

static void expect_crafted_name_to_stay(void)
{
	ck_assert_uint_eq(demangled_length(crafted), 0);
	expect(SAXPY, SAXPY_TEXT);
}

START_TEST(names_are_spelled_as_pytorch_spells_them)
{
	expect(SAXPY, SAXPY_TEXT);
	expect("_ZN12_GLOBAL__N_11kISt5arrayIPcLm2EEEEvT_",
	       "void (anonymous namespace)::k<std::array<char*, 2ul> >(std::array<char*, 2ul>)");
}

static const char *const not_mangled[] = {"", "i", "f", "Pi", "gemm", "_Z", "_Zebra", "_Z9cut"};

START_TEST(a_plain_or_broken_name_stays)
{
	expect(not_mangled[_i], NULL);
}

START_TEST(the_longest_name_is_demangled_and_one_more_byte_is_not)
{
	craft("_Z1f", 1);
	craft("30a_template_with_30_letters_in_I", 400);
	craft("i", 1);
	craft("E", 400);
	craft("19158", 1);
	craft("x", 19158);
	ck_assert_uint_eq(crafted_length, DEMANGLE_MAX_INPUT_BYTES);
	ck_assert_uint_gt(demangled_length(crafted), DEMANGLE_MAX_INPUT_BYTES / 2);
	craft("i", 1);
	expect_crafted_name_to_stay();
}

START_TEST(a_name_nested_to_the_limit_stays)
{
	craft("_Z1f", 1);
	craft("P", DEMANGLE_MAX_INPUT_BYTES - 5);
	craft("i", 1);
	expect_crafted_name_to_stay();
}

START_TEST(large_output_comes_whole)
{
	craft("_Z1f1A", 1);
	craft_doubling(0, 13);
	ck_assert_uint_gt(demangled_length(crafted), 200000);
}

START_TEST(output_that_grows_without_end_is_cut_off)
{
	craft("_Z1f1A", 1);
	craft_doubling(0, 100);
	expect_crafted_name_to_stay();
}

/* The search for a parameter pack visits every path through the type before it prints. */
START_TEST(printing_that_takes_years_is_cut_off)
{
	craft("_Z1fDp1AI", 1);
	craft_doubling(0, _i ? 100 : 2);
	craft("E", 1);
	ck_assert_int_eq(demangled_length(crafted) == 0, _i);
	expect(SAXPY, SAXPY_TEXT);
}

/* Each level of a conversion operator's arguments is parsed twice. */
START_TEST(parsing_that_takes_years_is_cut_off)
{
	craft("_ZN1Acv", 1);
	craft("T_I", 100);
	craft("i", 1);
	craft("E", 101);
	craft("v", 1);
	expect_crafted_name_to_stay();
}

/* libiberty reserves stack for every pair of a template and a reference to a parameter. */
START_TEST(a_name_that_needs_hundreds_of_megabytes_of_stack_stays)
{
	craft("_Z1fIiEv", 1);
	for (int group = 0; group < (_i ? 40 : 1); group++) {
		craft("1AI", 1);
		craft("RT_1BIiE", 100);
		craft("E", 1);
	}
	ck_assert_int_eq(demangled_length(crafted) == 0, _i);
	expect(SAXPY, SAXPY_TEXT);
}

static pid_t only_child(void)
{
	char path[64], line[64] = "";
	snprintf(path, sizeof(path), "/proc/self/task/%d/children", gettid());
	FILE *children = fopen(path, "re");
	ck_assert_ptr_nonnull(children);
	ck_assert_ptr_nonnull(fgets(line, sizeof(line), children));
	fclose(children);
	long pid = strtol(line, NULL, 10);
	ck_assert_int_gt(pid, 1);
	return (pid_t)pid;
}

START_TEST(a_worker_that_was_killed_changes_no_answer)
{
	expect(SAXPY, SAXPY_TEXT);
	ck_assert_int_eq(kill(only_child(), SIGKILL), 0);
	expect("_Z4stepv", "step()");
}

START_TEST(a_name_that_comes_again_needs_no_worker)
{
	expect(SAXPY, SAXPY_TEXT);
	pid_t worker = only_child();
	ck_assert_int_eq(kill(worker, SIGKILL), 0);
	expect(SAXPY, SAXPY_TEXT);
	ck_assert_int_eq(only_child(), worker);
}

START_TEST(a_worker_that_cannot_start_is_an_error_and_not_a_mangled_name)
{
	struct rlimit usual;
	ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &usual), 0);
	ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}), 0);
	char *demangled;
	int rc = demangle(SAXPY, &demangled);
	setrlimit(RLIMIT_NOFILE, &usual);
	ck_assert_int_eq(rc, -ENOMEM);
	expect(SAXPY, SAXPY_TEXT);
}

START_TEST(the_worker_keeps_no_descriptor_of_its_parent)
{
	int ends[2];
	ck_assert_int_eq(pipe2(ends, O_NONBLOCK), 0);
	expect(SAXPY, SAXPY_TEXT);
	close(ends[1]);
	char byte;
	ck_assert_int_eq(read(ends[0], &byte, 1), 0);
}

static void *demangle_own_names(void *letter)
{
	for (int i = 100; i < 200; i++) {
		char name[32], text[32];
		snprintf(name, sizeof(name), "_Z4%s%dv", (const char *)letter, i);
		snprintf(text, sizeof(text), "%s%d()", (const char *)letter, i);
		expect(name, text);
	}
	return NULL;
}

START_TEST(threads_get_their_own_answers)
{
	static char letters[][2] = {"a", "b", "c", "d"};
	pthread_t threads[ARRAY_LENGTH(letters)];
	for (size_t i = 0; i < ARRAY_LENGTH(threads); i++)
		ck_assert(!pthread_create(&threads[i], NULL, demangle_own_names, letters[i]));
	for (size_t i = 0; i < ARRAY_LENGTH(threads); i++)
		pthread_join(threads[i], NULL);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, names_are_spelled_as_pytorch_spells_them);
	tcase_add_loop_test(tests, a_plain_or_broken_name_stays, 0, ARRAY_LENGTH(not_mangled));
	tcase_add_test(tests, the_longest_name_is_demangled_and_one_more_byte_is_not);
	tcase_add_test(tests, a_name_nested_to_the_limit_stays);
	tcase_add_test(tests, large_output_comes_whole);
	tcase_add_test(tests, output_that_grows_without_end_is_cut_off);
	tcase_add_loop_test(tests, printing_that_takes_years_is_cut_off, 0, 2);
	tcase_add_test(tests, parsing_that_takes_years_is_cut_off);
	tcase_add_loop_test(tests, a_name_that_needs_hundreds_of_megabytes_of_stack_stays, 0, 2);
	tcase_add_test(tests, a_worker_that_was_killed_changes_no_answer);
	tcase_add_test(tests, a_name_that_comes_again_needs_no_worker);
	tcase_add_test(tests, a_worker_that_cannot_start_is_an_error_and_not_a_mangled_name);
	tcase_add_test(tests, the_worker_keeps_no_descriptor_of_its_parent);
	tcase_add_test(tests, threads_get_their_own_answers);
}
