/* Keeps the account of a job's GPU time, and the list of findings. */
#include "tools/kprofctl/analysis/explain/account.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proto/model/kinds.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/analysis/changes/level_shifts.h"
#include "tools/kprofctl/analysis/changes/step_changes.h"
#include "tools/kprofctl/analysis/stragglers/stragglers.h"
#include "tools/kprofctl/cli/command_text.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"

/* Matching more would keep the reader waiting, so statistics are used beyond these. */
#define MAX_COLLECTIVE_RECORDS 100000
#define MAX_COLLECTIVE_RECORDS_IN_LIST 20000
/* A change needs steady minutes on both sides, and the first and last may be short ones. */
#define SHORTEST_JOB_NS ((2 * LEVEL_SHIFT_LASTING_POINTS - 1) * MINUTE_NS)
#define KINDS_OF_COPIES (KINDS_BUSY & ~KIND_BIT(KPROF__KIND__KIND_KERNEL))

bool account_may_lack_communication(const struct account *account)
{
	return account->job->time.gpus > 1 && account->job->time.communication_ns == 0;
}

bool account_has_ranks(const struct account *account)
{
	/* On a node, a single rank may be one of many, which is worth a warning. */
	return account->job->ranks >= (account->session->fleet ? 2U : 1U) &&
	       account->job->time.gpus;
}

bool account_has_series(const struct account *account)
{
	const struct listed_job *job = account->job;
	/* `changes` would judge each process of a run apart, and their losses are the same time. */
	return job->steps.count && job->time.to_ns - job->time.from_ns >= SHORTEST_JOB_NS &&
	       (job->job.name || job->processes <= 1);
}

/* The fleet is then spared a second pass over the kernels, which are most of the job's rows. */
static bool takes_work_from_ranks(const struct account *account)
{
	return account->session->early && account_has_ranks(account) &&
	       !account_may_lack_communication(account);
}

int account_ask_ahead(const struct account *account)
{
	if (!account->session->early)
		return STATUS_OK;
	int status = account_has_ranks(account)
			     ? stragglers_ask_ahead(account->session, &account->filters)
			     : STATUS_OK;
	if (status != STATUS_OK)
		return status;
	struct session session = session_ahead(account->session);
	struct account ahead = *account;
	ahead.session = &session;
	unsigned kinds = takes_work_from_ranks(account) ? KINDS_OF_COPIES : KINDS_BUSY;
	account_fetch_work(&ahead, kinds, GROUPS_ONLY_SUMS, &ahead.work);
	if (account_has_series(account)) {
		struct step_changes changes;
		step_changes_find(&session, &account->filters, 1, &changes);
	}
	if (account_percent(account, account->job->time.communication_ns) >= FINDING_LEAST_PERCENT)
		collectives_ask_ahead(account->session, &account->filters);
	return STATUS_OK;
}

struct kernel_place {
	uint64_t id;
	size_t index;
	UT_hash_handle hh;
};

/* Returns the group of the sum's kernel, which is added if it is new, or NULL without memory. */
static struct group *find_kernel(struct kernel_place **table, const struct kernel_sum *sum,
				 struct groups *work, size_t *capacity)
{
	const Kprof__Kernel *kernel = sum->keys.work->kernel;
	uint64_t id = kernel ? kernel->id : 0;
	struct kernel_place *place;
	HASH_FIND(hh, *table, &id, sizeof(id), place);
	if (place)
		return &work->items[place->index];
	if (ARRAY_RESERVE(work->items, *capacity, work->count + 1) < 0 ||
	    !(place = malloc(sizeof(*place))))
		return NULL;
	*place = (struct kernel_place){.id = id, .index = work->count};
	HASH_ADD(hh, *table, id, sizeof(id), place);
	if (!HASH_ADDED(place)) {
		free(place);
		return NULL;
	}
	work->items[work->count] = (struct group){.message = sum->keys.work};
	return &work->items[work->count++];
}

/* Gives account->work a group for each kernel, with the sums of all ranks. */
static int add_up_ranks(struct account *account)
{
	struct groups *work = &account->work;
	struct kernel_sums sums;
	int status = kernel_sums_fetch(account->session, &account->work_filters,
				       KERNEL_SUMS_BY_NAME, &sums);
	struct kernel_place *table = NULL;
	size_t capacity = 0;
	for (size_t i = 0; status == STATUS_OK && i < sums.count; i++) {
		struct group *group = find_kernel(&table, &sums.items[i], work, &capacity);
		if (!group) {
			status = report_no_memory();
			break;
		}
		group->stats.count = stats_sum(group->stats.count, sums.items[i].count);
		group->stats.total_ns = stats_sum(group->stats.total_ns, sums.items[i].total_ns);
	}
	HASH_RELEASE(table, free);
	work->answer = sums.answer;
	sums.answer = (struct answer){0};
	kernel_sums_release(&sums);
	return status;
}

int account_fill_work(struct account *account)
{
	struct groups *work = &account->work, *copies = &account->copies;
	if (!takes_work_from_ranks(account))
		return account_fetch_work(account, KINDS_BUSY, GROUPS_ONLY_SUMS, work);
	int status =
		add_up_ranks(account)
			?: account_fetch_work(account, KINDS_OF_COPIES, GROUPS_ONLY_SUMS, copies);
	if (status != STATUS_OK)
		return status;
	struct group *items =
		reallocarray(work->items, work->count + copies->count + 1, sizeof(*items));
	if (!items)
		return report_no_memory();
	work->items = items;
	for (size_t i = 0; i < copies->count; i++)
		items[work->count++] = copies->items[i];
	copies->count = 0;
	return STATUS_OK;
}

int account_fetch_work(const struct account *account, unsigned kinds, unsigned unused,
		       struct groups *work)
{
	static const struct grouping by_name = {{GROUP_KERNEL}, 1};
	struct groups_needs needs = {.unused = unused | GROUPS_NO_COVERAGE};
	struct filter_list filters = {0};
	*work = (struct groups){0};
	int status = filter_list_copy(&filters, &account->work_filters, 0);
	for (int kind = 0; status == STATUS_OK && kind < KIND_COUNT; kind++)
		if (kind_is_in(kind, kinds))
			status = filter_list_add(&filters, FILTER_KIND, kind_name(kind), 0);
	if (status == STATUS_OK)
		status = groups_fetch_some(account->session, &filters, &by_name, needs, work);
	filter_list_release(&filters);
	return status;
}

int account_fetch_collectives(struct account *account)
{
	if (account->has_collectives)
		return STATUS_OK;
	account->has_collectives = true;
	uint64_t max_records =
		account->is_one_of_many ? MAX_COLLECTIVE_RECORDS_IN_LIST : MAX_COLLECTIVE_RECORDS;
	return collectives_fetch(account->session, &account->filters, max_records,
				 &account->collectives);
}

uint64_t account_take(struct account *account, enum time_part part, uint64_t wanted_ns)
{
	uint64_t taken_ns = MIN(wanted_ns, account->left_ns[part]);
	account->left_ns[part] -= taken_ns;
	return taken_ns;
}

uint64_t account_take_delay(struct account *account, enum time_part own_part, size_t slow_gpus,
			    uint64_t wanted_ns)
{
	/* Ranks wait inside a collective or, where their hosts meet, idle before the next step. */
	static const enum time_part waiting[] = {PART_COMMUNICATION, PART_UNEXPLAINED, PART_SYNC,
						 PART_INPUT};
	double own_share = (double)slow_gpus / (double)MAX(account->job->time.gpus, 1);
	uint64_t taken_ns = account_take(account, own_part,
					 MIN(wanted_ns, (uint64_t)(own_share * (double)wanted_ns)));
	/* Where stages wait while idle, their communication is mostly transfer. */
	if (account->is_pipeline &&
	    account->whole_ns[PART_UNEXPLAINED] > account->whole_ns[PART_COMMUNICATION])
		taken_ns += account_take(account, PART_UNEXPLAINED, wanted_ns - taken_ns);
	for (size_t i = 0; i < ARRAY_LENGTH(waiting); i++)
		taken_ns += account_take(account, waiting[i], wanted_ns - taken_ns);
	return taken_ns;
}

double account_percent(const struct account *account, uint64_t time_ns)
{
	return 100 * (double)time_ns / (double)MAX(account->explanation->gpu_ns, 1);
}

struct finding *account_add(struct account *account, const char *name, uint64_t lost_ns,
			    const char *command)
{
	struct explanation *explanation = account->explanation;
	if (ARRAY_RESERVE(explanation->findings, explanation->capacity, explanation->count + 1) < 0)
		return NULL;
	struct finding *finding = &explanation->findings[explanation->count++];
	*finding = (struct finding){.name = name, .lost_ns = lost_ns};
	if (command) {
		command_text_begin(&finding->command, account->invocation, command);
		command_text_add_filters(&finding->command, &account->shown_filters, 0);
	}
	return finding;
}

const char *account_word(const struct account *account, const char *for_one, const char *for_more)
{
	return account->job->time.gpus == 1 ? for_one : for_more;
}

void account_append_share(const struct account *account, struct buffer *out, uint64_t in_steps_ns,
			  uint64_t total_ns)
{
	uint64_t steps = account->job->steps.count;
	if (steps && in_steps_ns)
		text_append_format(out, "%s of each step",
				   units_duration(in_steps_ns / steps).text);
	else
		text_append_format(out, "%s%s",
				   units_duration(total_ns / account->job->time.gpus).text,
				   account_word(account, " in all", " each"));
}
