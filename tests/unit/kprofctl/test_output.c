/* Tests how rows are written as a table, as JSON and as CSV. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/array.h"
#include "tests/unit/unit.h"
#include "tools/kprofctl/output/escape.h"
#include "tools/kprofctl/output/output.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/table.h"

static const struct output_column columns[] = {
	{"name", "NAME", .type = CELL_TEXT},
	{"time.total_ns", "TOTAL", .type = CELL_DURATION},
	{"time.percent", "%", CELL_PERCENT, .dispensable = 2},
	{"job", "JOB", CELL_TEXT, .dispensable = 1, .only_if_varied = true},
};

struct sample {
	const char *name;
	uint64_t id;
	uint64_t total_ns;
	double percent;
	const char *job;
};

static void assert_renders(enum format format, const char *width, const struct sample *samples,
			   size_t count, const char *expected_end)
{
	char *text = NULL;
	size_t length = 0;
	FILE *stream = open_memstream(&text, &length);
	struct output output;
	escape_setup();
	setenv("COLUMNS", width, 1);
	output_start(&output, format, stream, columns, ARRAY_LENGTH(columns));
	for (size_t i = 0; i < count; i++) {
		struct cell cells[] = {cell_text(samples[i].name), cell_number(samples[i].total_ns),
				       cell_real(samples[i].percent), cell_text(samples[i].job)};
		cells[0].has_kernel_id = true;
		cells[0].kernel_id = samples[i].id << 56;
		output_row(&output, cells);
	}
	ck_assert_int_eq(output_finish(&output, NULL), STATUS_OK);
	output_release(&output);
	fclose(stream);
	ck_assert_uint_ge(length, strlen(expected_end));
	ck_assert_str_eq(text + length - strlen(expected_end), expected_end);
	free(text);
}

START_TEST(json_nests_dotted_keys_and_has_null_for_the_unknown)
{
	const struct sample samples[] = {{"a", 1, UINT64_MAX, 100, "j"}, {"b", 2, 0, NAN, NULL}};
	assert_renders(FORMAT_JSON, "", samples, 2,
		       "{\"rows\": [\n"
		       "  {\"name\": \"a\", \"time\": {\"total_ns\": 18446744073709551615, "
		       "\"percent\": 100.0}, \"job\": \"j\"},\n"
		       "  {\"name\": \"b\", \"time\": {\"total_ns\": 0, \"percent\": null}, "
		       "\"job\": null}\n"
		       " ],\n \"coverage\": null}\n");
}
END_TEST

START_TEST(csv_tells_empty_text_from_the_unknown)
{
	const struct sample samples[] = {{"", 1, 5, 12.5, NULL}};
	assert_renders(FORMAT_CSV, "", samples, 1,
		       "name,time.total_ns,time.percent,job\n\"\",5,12.5,\n");
}
END_TEST

START_TEST(a_table_marks_only_different_kernels_of_one_name)
{
	const struct sample samples[] = {
		{"add", 1, 1500, 50, "j"},
		{"mul", 3, 2, 5, "j"},
		{"add", 2, 30, 40, "j"},
		{"mul", 3, 2, 5, "j"},
	};
	assert_renders(FORMAT_TABLE, "", samples, 4,
		       "NAME          TOTAL     %\n"
		       "add #010000  1.50us  50.0\n"
		       "mul             2ns   5.0\n"
		       "add #020000    30ns  40.0\n"
		       "mul             2ns   5.0\n\n");
}
END_TEST

START_TEST(a_narrow_table_says_what_it_left_out_and_keeps_names_apart)
{
	const struct sample samples[] = {
		{"a_long_kernel_name_whose_end_is_all_that_differs_1", 1, 1, 50, "j"},
		{"a_long_kernel_name_whose_end_is_all_that_differs_2", 2, 1, 50, "k"},
	};
	assert_renders(FORMAT_TABLE, "45", samples, 2,
		       "NAME                               TOTAL  JOB\n"
		       "a_long_kernel_name_whos.. #010000    1ns  j\n"
		       "a_long_kernel_name_whos.. #020000    1ns  k\n\n"
		       "In every row: % 50.0.\n");
}
END_TEST

START_TEST(a_column_that_varies_and_has_no_room_is_named)
{
	const struct sample samples[] = {{"first", 1, 1, 60, "j"}, {"second", 2, 1, 40, "j"}};
	assert_renders(FORMAT_TABLE, "16", samples, 2,
		       "NAME    TOTAL\nfirst     1ns\nsecond    1ns\n\n"
		       "No room for %:\n  see --format\n  csv.\n");
}
END_TEST

START_TEST(headings_come_again_only_where_a_page_needs_another_layout)
{
	static struct sample samples[TABLE_PAGE_ROWS + 1];
	for (size_t i = 0; i < ARRAY_LENGTH(samples); i++)
		samples[i] = (struct sample){"a", 1, 1, 1, "j"};
	assert_renders(FORMAT_TABLE, "", samples, ARRAY_LENGTH(samples),
		       "a       1ns  1.0\na       1ns  1.0\n\n");
	samples[TABLE_PAGE_ROWS].job = "k";
	assert_renders(FORMAT_TABLE, "", samples, ARRAY_LENGTH(samples),
		       "a       1ns  1.0\n\nNAME  TOTAL    %  JOB\na       1ns  1.0  k\n\n");
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, json_nests_dotted_keys_and_has_null_for_the_unknown);
	tcase_add_test(tests, csv_tells_empty_text_from_the_unknown);
	tcase_add_test(tests, a_table_marks_only_different_kernels_of_one_name);
	tcase_add_test(tests, a_narrow_table_says_what_it_left_out_and_keeps_names_apart);
	tcase_add_test(tests, a_column_that_varies_and_has_no_room_is_named);
	tcase_add_test(tests, headings_come_again_only_where_a_page_needs_another_layout);
}
