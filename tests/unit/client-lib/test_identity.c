/* Tests where a source's job, rank and labels come from. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client-lib/process/identity.h"
#include "proto/util/array.h"
#include "proto/wire/limits.h"
#include "tests/unit/unit.h"

static struct identity identity;

static void set_up(void)
{
	clearenv();
	memset(&identity, 0, sizeof(identity));
}

static void load_with(const char *name, const char *value)
{
	setenv(name, value, 1);
	identity_load_environment(&identity);
}

static const char *label(const char *key)
{
	for (size_t i = 0; i < identity.label_count; i++)
		if (strcmp(identity.labels[i].key, key) == 0)
			return identity.labels[i].value;
	return NULL;
}

START_TEST(each_source_of_the_job_outranks_those_after_it)
{
	static const char *const steps[][3] = {
		{"HOSTNAME", "host", ""},
		{"KUBERNETES_SERVICE_HOST", "cluster", "host"},
		{"POD_NAME", "pod", "pod"},
		{"TORCHELASTIC_RUN_ID", "none", "pod"},
		{"TORCHELASTIC_RUN_ID", "run", "run"},
		{"SLURM_JOB_ID", "4812", "4812"},
		{"KPROF_JOB", "", "4812"},
		{"KPROF_JOB", "mine", "mine"},
	};
	for (size_t i = 0; i < ARRAY_LENGTH(steps); i++) {
		load_with(steps[i][0], steps[i][1]);
		ck_assert_str_eq(identity.job, steps[i][2]);
	}
	ck_assert_int_eq(identity_set_job(&identity, "chosen"), 1);
	load_with("KPROF_JOB", "other");
	ck_assert_str_eq(identity.job, "chosen");
}

START_TEST(each_source_of_the_rank_outranks_those_after_it)
{
	static const char *const names[] = {"SLURM_PROCID",         "PMI_RANK", "PMIX_RANK",
					    "OMPI_COMM_WORLD_RANK", "RANK",     "KPROF_RANK"};
	load_with("RANK", "-1");
	ck_assert(!identity.has_rank);
	for (unsigned i = 0; i < ARRAY_LENGTH(names); i++) {
		load_with(names[i], (char[]){(char)('0' + i), '\0'});
		ck_assert(identity.has_rank);
		ck_assert_uint_eq(identity.rank, i);
	}
	load_with("KPROF_RANK", "4294967296");
	ck_assert_uint_eq(identity.rank, 4);
}

#define BATCH "SLURM_JOB_ID=17 SLURM_PROCID=0 SLURM_TASK_PID=99 "
#define POD "KUBERNETES_SERVICE_HOST=k "
#define NO_RANK (-1)
/* So long that the name of the pod has only a part of it. */
#define STEM "a123456789b123456789c123456789d123456789e123456789f1234"

static const struct {
	const char *environment;
	const char *job;
	int rank;
} schedulers[] = {
	{BATCH, "17", NO_RANK},
	{BATCH "LOCAL_RANK=3", "17", 3},
	{BATCH "LOCAL_RANK=3 RANK=11", "17", 11},
	{BATCH "SLURM_STEP_ID=0 LOCAL_RANK=3", "17", 0},
	{BATCH "SLURM_STEP_ID=4294967290", "17", NO_RANK},
	{"SLURM_PROCID=0 ENVIRONMENT=BATCH", "", NO_RANK},
	{"SLURM_JOB_ID=17 SLURM_PROCID=0", "17", 0},
	{POD "JOB_COMPLETION_INDEX=2 HOSTNAME=llm-2 POD_NAME=llm-2-x7k2p", "llm", 2},
	{POD "JOB_COMPLETION_INDEX=2 HOSTNAME=llm-2-2", "llm-2", 2},
	{POD "JOB_COMPLETION_INDEX=2 HOSTNAME=node-2 POD_NAME=llm-2-x7k2p", "llm", 2},
	{POD "JOB_COMPLETION_INDEX=2 HOSTNAME=node-2 POD_NAME=mine", "mine", 2},
	{POD "JOB_COMPLETION_INDEX=2 HOSTNAME=llm-12", "llm-12", 2},
	{POD "JOB_COMPLETION_INDEX=2 HOSTNAME=" STEM "567-2 POD_NAME=" STEM "-2-x7k2p", STEM "567",
	 2},
	{"JOB_COMPLETION_INDEX=2 POD_NAME=llm-2-x7k2p", "llm", 2},
	{POD "HOSTNAME=llm-2 POD_NAME=llm-2-x7k2p", "llm-2-x7k2p", NO_RANK},
	{"JOB_COMPLETION_INDEX=2 POD_NAME=llm-2-x7k2p KPROF_JOB=mine RANK=19", "mine", 19},
	{"JOB_COMPLETION_INDEX=2 LOCAL_RANK=3 LOCAL_WORLD_SIZE=8", "", 19},
	{"JOB_COMPLETION_INDEX=2 LOCAL_RANK=3", "", NO_RANK},
	{"JOB_COMPLETION_INDEX=4294967295 LOCAL_RANK=1 LOCAL_WORLD_SIZE=8", "", NO_RANK},
};

START_TEST(batch_scripts_and_indexed_jobs_give_their_job_and_rank)
{
	static char words[512];
	snprintf(words, sizeof(words), "%s", schedulers[_i].environment);
	for (char *word = strtok(words, " "); word; word = strtok(NULL, " "))
		putenv(word);
	identity_load_environment(&identity);
	ck_assert_str_eq(identity.job, schedulers[_i].job);
	ck_assert_int_eq(identity.has_rank ? (int)identity.rank : NO_RANK, schedulers[_i].rank);
}

START_TEST(labels_come_from_the_api_then_the_list_then_the_scheduler)
{
	ck_assert_int_eq(identity_set_label(&identity, "team", "api"), 1);
	setenv("LOCAL_RANK", "1", 1);
	setenv("WORLD_SIZE", "8", 1);
	load_with("KPROF_LABELS", "team=list, sum=a=b,,broken,=x,empty=,LOCAL_RANK=list");
	ck_assert_uint_eq(identity.label_count, 5);
	ck_assert_pstr_eq(label("team"), "api");
	ck_assert_pstr_eq(label("sum"), "a=b");
	ck_assert_pstr_eq(label("empty"), "");
	ck_assert_pstr_eq(label("LOCAL_RANK"), "list");
	ck_assert_pstr_eq(label("WORLD_SIZE"), "8");
}

START_TEST(only_a_real_change_is_one)
{
	ck_assert_int_eq(identity_set_rank(&identity, 0), 1);
	ck_assert_int_eq(identity_set_rank(&identity, 0), 0);
	ck_assert_int_eq(identity_set_label(&identity, "k", "v"), 1);
	ck_assert_int_eq(identity_set_label(&identity, "k", "v"), 0);
	ck_assert_int_eq(identity_set_label(&identity, "k", NULL), 1);
	ck_assert_int_eq(identity_set_label(&identity, "k", NULL), 0);
}

START_TEST(the_largest_identity_fits_a_hello_and_a_larger_one_is_refused)
{
	char text[LIMIT_TEXT_BYTES + 2];
	for (unsigned i = 0; i <= LIMIT_LABELS; i++) {
		snprintf(text, sizeof(text), "%0*u", LIMIT_TEXT_BYTES, i);
		ck_assert_int_eq(identity_set_label(&identity, text, text),
				 i < LIMIT_LABELS ? 1 : -E2BIG);
	}
	ck_assert_int_eq(identity_set_job(&identity, text), 1);
	snprintf(text, sizeof(text), "%0*u", LIMIT_TEXT_BYTES + 1, 0);
	ck_assert_int_eq(identity_set_job(&identity, text), -E2BIG);

	Kprof__Hello *hello = identity_hello(&identity);
	ck_assert_uint_eq(hello->n_labels, LIMIT_LABELS);
	ck_assert_str_eq(hello->program, "test_identity");
	ck_assert_uint_lt(kprof__hello__get_packed_size(hello), LIMIT_HELLO_BYTES);
	kprof__hello__free_unpacked(hello, NULL);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, NULL);
	tcase_add_test(tests, each_source_of_the_job_outranks_those_after_it);
	tcase_add_test(tests, each_source_of_the_rank_outranks_those_after_it);
	tcase_add_loop_test(tests, batch_scripts_and_indexed_jobs_give_their_job_and_rank, 0,
			    ARRAY_LENGTH(schedulers));
	tcase_add_test(tests, labels_come_from_the_api_then_the_list_then_the_scheduler);
	tcase_add_test(tests, only_a_real_change_is_one);
	tcase_add_test(tests, the_largest_identity_fits_a_hello_and_a_larger_one_is_refused);
}
