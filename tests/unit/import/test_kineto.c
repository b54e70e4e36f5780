/* Tests what the reader of PyTorch traces accepts and refuses. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "proto/util/array.h"
#include "tests/unit/unit.h"
#include "tools/kprofctl/import/formats/kineto_keys.h"
#include "tools/kprofctl/import/formats/trace_file.h"

#define KERNEL "'ph':'X','cat':'kernel','name':'k'"
#define CALL "'ph':'X','cat':'cuda_runtime','name':'c'"

static struct spool_row rows[16];
static size_t row_count;
static struct failure failure;

static int keep_row(void *context, const struct spool_row *row)
{
	(void)context;
	ck_assert_uint_lt(row_count, ARRAY_LENGTH(rows));
	rows[row_count++] = *row;
	return 0;
}

/* Reads the first `length` bytes of JSON that is written with single quotes. */
static int read_part(const char *json, size_t length)
{
	char text[1024];
	for (size_t i = 0; i < length; i++)
		text[i] = (char)(json[i] == '\'' ? '"' : json[i]);
	int fd = memfd_create("trace", 0);
	ck_assert_int_eq(pwrite(fd, text, length, 0), length);

	struct spool *spool = NULL;
	row_count = 0;
	int rc = trace_file_read(fd, NULL, &spool, &failure);
	if (rc == 0)
		rc = spool_play(spool, (struct row_sink){.take = keep_row});
	spool_free(spool);
	close(fd);
	return rc;
}

static int read_json(const char *json)
{
	return read_part(json, strlen(json));
}

START_TEST(a_trace_is_refused_wherever_it_is_cut)
{
	const char *json = "{'schemaVersion':1,'traceEvents':[{" KERNEL ",'ts':1.5e1,'dur':2,"
			   "'args':{'x':[null,true,'\\u00e9\\\\'],'y':-inf,'z':'\\''}}]}";
	ck_assert_int_eq(read_json(json), 0);
	for (size_t length = 1; length < strlen(json); length++) {
		ck_assert_int_eq(read_part(json, length), -EBADMSG);
		ck_assert_int_eq(failure.code, -EBADMSG);
		ck_assert_msg(strncmp(failure.message, "cut off at line 1", 17) == 0, "%zu: %s",
			      length, failure.message);
	}
}
END_TEST

static const struct {
	const char *json;
	bool foreign;
	const char *words;
} refusals[] = {
	{" \n", true, "it is empty"},
	{"step,loss\n", true, "no JSON at line 1, column 1"},
	{"12", true, "has no traceEvents"},
	{"[]", true, "has no traceEvents"},
	{"[1]", true, "other JSON at line 1, column 2"},
	{"{'a':{'traceEvents':[]}}", true, "has no traceEvents"},
	{"{'traceEvents':{}}", true, "has no traceEvents"},
	{"{'traceEvents':[{'ph':'X','cat':'v8'}]}", true, "none of its events"},
	{"{'traceEvents':[[]]}", false, "line 1, column 17: an event is not an object"},
	{"{'traceEvents':[]}\n{}", false, "line 2, column 1: more text follows"},
	{"{'traceEvents':[{'name':'\t\t\t'},\n{'a':'\t' ?", false, "line 2, column 10"},
	{"{'traceEvents':[],'baseTimeNanoseconds':-1}", false, "baseTimeNanoseconds"},
	{"{'traceEvents':[]} 'x", false, "more text follows"},
};

START_TEST(a_refusal_names_the_cause)
{
	int expected = refusals[_i].foreign ? INPUT_NOT_A_TRACE : -EBADMSG;
	ck_assert_int_eq(read_json(refusals[_i].json), expected);
	ck_assert_msg(strstr(failure.message, refusals[_i].words), "%s", failure.message);
	ck_assert_int_eq(failure.code, expected);
}
END_TEST

START_TEST(keys_count_only_in_their_own_place)
{
	ck_assert_int_eq(read_json("[{'args':{'ts':9,'a':{'stream':9},'stream':3,'grid':[[9]]},"
				   "'b':{'dur':9,'ph':'i'},'dur':2,'ts':1,'c':[9]," KERNEL "}]"),
			 0);
	ck_assert_uint_eq(row_count, 1);
	ck_assert_uint_eq(rows[0].values[COLUMN_START], 1000);
	ck_assert_uint_eq(rows[0].values[COLUMN_DURATION], 2000);
	ck_assert_uint_eq(rows[0].values[COLUMN_STREAM], 3);
}
END_TEST

START_TEST(gpu_work_goes_to_the_process_that_launched_it)
{
	ck_assert_int_eq(read_json("[{" KERNEL ",'ts':1,'dur':1,'args':{'correlation':1}},"
				   "{" KERNEL ",'ts':2,'dur':1,'args':{'correlation':2}},"
				   "{" KERNEL ",'ts':3,'dur':1,'args':{'correlation':3}},"
				   "{" CALL ",'pid':20,'ts':0,'dur':1,'args':{'correlation':1}},"
				   "{" CALL ",'pid':10,'ts':0,'dur':1,'args':{'correlation':2}},"
				   "{" CALL ",'pid':30,'ts':0,'dur':1,'args':{'correlation':4}}]"),
			 0);
	const uint32_t processes[] = {10, 10, 20, 20, PROCESS_UNKNOWN};
	const uint64_t correlations[] = {2, 2, 1, 1, 3};
	ck_assert_uint_eq(row_count, ARRAY_LENGTH(processes));
	for (size_t i = 0; i < ARRAY_LENGTH(processes); i++) {
		ck_assert_uint_eq(rows[i].process, processes[i]);
		ck_assert_uint_eq(rows[i].values[COLUMN_CORRELATION], correlations[i]);
	}
}
END_TEST

START_TEST(a_start_of_zero_is_missing_only_if_the_rest_is_far_away)
{
	ck_assert_int_eq(read_json("[{" KERNEL ",'ts':0,'dur':1},{" KERNEL ",'ts':5,'dur':1}]"), 0);
	ck_assert(!rows[0].lost);
	ck_assert_int_eq(read_json("[{" KERNEL ",'ts':0,'dur':1},{" KERNEL ",'ts':2e15,'dur':1}]"),
			 0);
	ck_assert(rows[0].lost && !rows[1].lost);
}
END_TEST

START_TEST(each_listed_key_is_found_and_none_that_differs_in_one_byte)
{
	kineto_keys_init();
	size_t count;
	const struct kineto_key *keys = kineto_keys(PLACE_ARGS, &count);
	ck_assert_uint_gt(count, 0);
	for (const struct kineto_key *key = keys; key < keys + count; key++) {
		ck_assert_ptr_eq(kineto_key_find(PLACE_ARGS, key->json_name), key);
		char text[64];
		struct json_value other = {text, key->json_name.length};
		for (size_t i = 0; i < other.length; i++) {
			memcpy(text, key->json_name.text, other.length);
			text[i] = '?';
			ck_assert_ptr_null(kineto_key_find(PLACE_ARGS, other));
		}
	}
	ck_assert_ptr_null(kineto_key_find(PLACE_ARGS, (struct json_value){"", 0}));
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, each_listed_key_is_found_and_none_that_differs_in_one_byte);
	tcase_add_test(tests, a_trace_is_refused_wherever_it_is_cut);
	tcase_add_loop_test(tests, a_refusal_names_the_cause, 0, ARRAY_LENGTH(refusals));
	tcase_add_test(tests, keys_count_only_in_their_own_place);
	tcase_add_test(tests, gpu_work_goes_to_the_process_that_launched_it);
	tcase_add_test(tests, a_start_of_zero_is_missing_only_if_the_rest_is_far_away);
}
