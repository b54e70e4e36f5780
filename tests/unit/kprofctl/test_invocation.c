/* Tests how kprofctl's command line is split into a command, flags and operands. */
#include <string.h>

#include "proto/util/clock.h"
#include "tests/unit/unit.h"
#include "tools/kprofctl/cli/invocation.h"
#include "tools/kprofctl/command_list.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/output/report.h"

#define PARSE(invocation, ...) \
	invocation_parse(command_list, (char *[]){__VA_ARGS__, NULL}, HOUR_NS, invocation)

START_TEST(flags_stand_on_either_side_of_the_command)
{
	struct invocation line;
	ck_assert_int_eq(PARSE(&line, "--job", "trace", "--exact", "--format=csv", "query",
			       "--since", "59m", "--db", "status", "--user", "root"),
			 STATUS_OK);
	ck_assert_ptr_eq(line.command, &query_command);
	ck_assert_int_eq(line.format, FORMAT_CSV);
	ck_assert_str_eq(line.db, "status");
	ck_assert_uint_eq(line.use_count, 1);
	ck_assert_str_eq(filter_list_value(&line.filters, FILTER_JOB), "trace");
	ck_assert_str_eq(filter_list_value(&line.filters, FILTER_SINCE), "60000000000");
	ck_assert_str_eq(filter_list_value(&line.filters, FILTER_USER), "0");
	invocation_release(&line);
}
END_TEST

START_TEST(a_wrapped_program_keeps_its_own_flags)
{
	struct invocation line;
	ck_assert_int_eq(PARSE(&line, "run", "--job", "a", "python", "--help", "--", "--job"),
			 STATUS_OK);
	ck_assert(!line.help);
	ck_assert_uint_eq(line.filters.count, 0);
	ck_assert_str_eq(invocation_flag(&line, 0), "a");
	ck_assert_uint_eq(line.operand_count, 4);
	ck_assert_str_eq(line.operands[2], "--");
	ck_assert_ptr_null(line.operands[4]);
	invocation_release(&line);
}
END_TEST

START_TEST(two_dashes_end_the_flags)
{
	struct invocation line;
	ck_assert_int_eq(PARSE(&line, "import", "a", "--job=--b", "--", "--c"), STATUS_OK);
	ck_assert_str_eq(invocation_flag(&line, 0), "--b");
	ck_assert_uint_eq(line.operand_count, 2);
	ck_assert_str_eq(line.operands[1], "--c");
	invocation_release(&line);
}
END_TEST

static void assert_agrees_with(const struct flag *flag, const struct command *other)
{
	ck_assert(flag->placeholder || filter_find(flag->name) < 0);
	for (size_t i = 0; i < other->flag_count; i++)
		if (strcmp(flag->name, other->flags[i].name) == 0)
			ck_assert_msg(!flag->placeholder == !other->flags[i].placeholder, "--%s",
				      flag->name);
}

START_TEST(a_flag_takes_a_value_in_all_commands_or_in_none)
{
	ck_assert_ptr_nonnull(command_list[0]);
	for (const struct command *const *one = command_list; *one; one++)
		for (const struct command *const *other = command_list; *other; other++)
			for (size_t i = 0; i < (*one)->flag_count; i++)
				assert_agrees_with(&(*one)->flags[i], *other);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, flags_stand_on_either_side_of_the_command);
	tcase_add_test(tests, a_wrapped_program_keeps_its_own_flags);
	tcase_add_test(tests, two_dashes_end_the_flags);
	tcase_add_test(tests, a_flag_takes_a_value_in_all_commands_or_in_none);
}
