/* Keeps the account of a job's GPU time, and the list of findings. */
#include "tools/kprofctl/analysis/explain/account.h"

#include <sys/param.h>

#include "proto/model/kinds.h"
#include "proto/util/array.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/cli/command_text.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"

/* Matching more would keep the reader waiting, so statistics are used beyond these. */
#define MAX_COLLECTIVE_RECORDS 100000
#define MAX_COLLECTIVE_RECORDS_IN_LIST 20000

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
