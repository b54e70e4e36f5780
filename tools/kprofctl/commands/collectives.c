/* Implements `kprofctl collectives`, which tells a slow link from a late rank. */
#include "tools/kprofctl/analysis/collectives/collectives.h"

#include <stdlib.h>
#include <unistd.h>

#include "proto/model/columns.h"
#include "proto/util/array.h"
#include "tools/kprofctl/client/user_names.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/output/output.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/views/fields.h"
#include "tools/kprofctl/views/no_match.h"

/* More records than this would take many seconds to read. */
#define MAX_RECORDS 1000000
#define TERMINAL_ROWS 30

enum {
	FLAG_BY,
	FLAG_LIMIT
};

static const struct flag flags[] = {
	[FLAG_BY] = {"by", "KEY", "rank: who comes last, and the waiting that it causes; or user"},
	[FLAG_LIMIT] = {"limit", "N",
			"at most N rows, or all (default: all, but 30 on a terminal)"},
};

enum {
	OWNER_COLUMN_COUNT = 4
};

#define OWNER_COLUMNS                                                                            \
	{"job", "JOB", CELL_TEXT, .only_if_varied = true},                                       \
		{"namespace", "NAMESPACE", CELL_TEXT, .only_if_varied = true, .dispensable = 5}, \
		{"array_job", .type = CELL_TEXT},                                                \
	{                                                                                        \
		"array_task", "TASK", CELL_NUMBER, .only_if_varied = true, .dispensable = 6      \
	}

static const struct output_column row_columns[] = {
	OWNER_COLUMNS,
	{"communicator", "COMMUNICATOR", .type = CELL_TEXT},
	{"operation", "OPERATION", .type = CELL_TEXT},
	{"ranks", "RANKS", .type = CELL_COUNT, .dispensable = 3},
	{"seen_ranks", .type = CELL_COUNT},
	{"bytes", "SIZE", .type = CELL_BYTES},
	{"count", "COUNT", .type = CELL_COUNT},
	{"matched", .type = CELL_COUNT},
	{"total_ns", "TOTAL", .type = CELL_DURATION, .dispensable = 1},
	{"min_ns", "MIN", .type = CELL_DURATION, .dispensable = 4},
	{"transfer_ns", "TRANSFER", .type = CELL_DURATION},
	{"wait_ns", "WAIT", .type = CELL_DURATION},
	{"bus_bytes_per_second", "BUS/S", .type = CELL_BYTES},
	{"slowdown_ratio", "SLOWER", .type = CELL_RATIO, .dispensable = 2},
	{"slower_since", .type = CELL_INSTANT},
	{"reason", .type = CELL_TEXT},
};

static const struct output_column rank_columns[] = {
	OWNER_COLUMNS,
	{"rank", "RANK", .type = CELL_NUMBER},
	{"host", "HOST", .type = CELL_TEXT, .dispensable = 2},
	{"pid", "PID", .type = CELL_NUMBER, .dispensable = 3},
	{"count", "MATCHED", .type = CELL_COUNT},
	{"last_count", "LAST", .type = CELL_COUNT},
	{"caused_wait_ns", "CAUSED WAIT", .type = CELL_DURATION},
	{"wait_ns", "OWN WAIT", .type = CELL_DURATION},
};

static const struct output_column user_columns[] = {
	{"user", "USER", .type = CELL_TEXT},
	{"uid", .type = CELL_NUMBER},
	{"count", "COUNT", .type = CELL_COUNT},
	{"matched", "MATCHED", .type = CELL_COUNT},
	{"total_ns", "TOTAL", .type = CELL_DURATION},
	{"transfer_ns", "TRANSFER", .type = CELL_DURATION},
	{"wait_ns", "WAIT", .type = CELL_DURATION},
};

static void set_owner(struct cell cells[OWNER_COLUMN_COUNT], const struct collective_owner *owner)
{
	static const enum field fields[OWNER_COLUMN_COUNT] = {FIELD_JOB, FIELD_NAMESPACE,
							      FIELD_ARRAY_JOB, FIELD_ARRAY_TASK};
	struct row row = {0};
	row_set_job(&row, (struct job){owner->job, owner->namespace, owner->array_job,
				       owner->array_task});
	for (size_t i = 0; i < OWNER_COLUMN_COUNT; i++)
		cells[i] = row.cells[fields[i]];
}

static struct cell cell_if(bool known, uint64_t number)
{
	return known && number != VALUE_UNKNOWN ? cell_number(number) : (struct cell){0};
}

static int write_row(struct output *output, const struct collective_row *row)
{
	struct cell cells[ARRAY_LENGTH(row_columns)] = {
		[OWNER_COLUMN_COUNT] = cell_text(row->communicator),
		cell_text(collective_operation_name(row->operation)),
		cell_if(row->ranks, row->ranks),
		cell_number(row->seen_ranks),
		cell_if(true, row->bytes),
		cell_number(row->count),
		cell_number(row->matched),
		cell_if(row->min_ns != VALUE_UNKNOWN, row->total_ns),
		cell_if(true, row->min_ns),
		cell_if(row->matched, row->transfer_ns),
		cell_if(row->matched, row->wait_ns),
		cell_if(true, collective_row_bus_bytes_per_second(row)),
		cell_real(row->ratio ?: NAN),
		cell_if(row->ratio > 0, row->slower_since_ns),
		cell_text(row->reason),
	};
	set_owner(cells, &row->owner);
	return output_row(output, cells);
}

static int write_rank(struct output *output, const struct collectives *found,
		      const struct collective_rank *rank)
{
	struct cell cells[ARRAY_LENGTH(rank_columns)] = {
		[OWNER_COLUMN_COUNT] = cell_if(true, rank->rank),
		cell_text(rank->host),
		cell_if(true, rank->pid),
		cell_number(rank->count),
		cell_if(rank->count && !found->is_estimated, rank->last_count),
		cell_if(rank->count, rank->caused_wait_ns),
		cell_if(rank->count, rank->wait_ns),
	};
	set_owner(cells, &rank->key.owner);
	return output_row(output, cells);
}

static int by_total_time(const void *left, const void *right)
{
	const struct collective_row *a = left, *b = right;
	if (a->total_ns != b->total_ns)
		return a->total_ns > b->total_ns ? -1 : 1;
	return (a->owner.uid > b->owner.uid) - (a->owner.uid < b->owner.uid);
}

/* Adds the rows up in `users`, which is zeroed and as long as they are. Returns how many it fills.
 */
static size_t sum_by_user(const struct collectives *found, struct collective_row *users)
{
	size_t count = 0;
	for (size_t i = 0; i < found->row_count; i++) {
		const struct collective_row *row = &found->rows[i];
		struct collective_row *user = users;
		while (user < users + count && user->owner.uid != row->owner.uid)
			user++;
		count += user == users + count;
		user->owner.uid = row->owner.uid;
		user->count = stats_sum(user->count, row->count);
		user->matched = stats_sum(user->matched, row->matched);
		user->total_ns = stats_sum(user->total_ns, row->total_ns);
		if (row->matched) {
			user->transfer_ns = stats_sum(user->transfer_ns, row->transfer_ns);
			user->wait_ns = stats_sum(user->wait_ns, row->wait_ns);
		}
	}
	qsort(users, count, sizeof(*users), by_total_time);
	return count;
}

static int write_users(struct output *output, const struct collectives *found, uint64_t limit)
{
	struct collective_row *users = calloc(found->row_count + 1, sizeof(*users));
	if (!users)
		return report_no_memory();
	size_t count = sum_by_user(found, users);
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < count && i < limit; i++) {
		const struct collective_row *user = &users[i];
		const struct cell cells[ARRAY_LENGTH(user_columns)] = {
			cell_text(user_name((uint32_t)user->owner.uid)),
			cell_number(user->owner.uid),
			cell_number(user->count),
			cell_number(user->matched),
			cell_if(user->total_ns, user->total_ns),
			cell_if(user->matched, user->transfer_ns),
			cell_if(user->matched, user->wait_ns),
		};
		status = output_row(output, cells);
	}
	output_remark_on_rest(output, count);
	free(users);
	return status;
}

static int write_ranks(struct output *output, const struct collectives *found, uint64_t limit)
{
	int status = STATUS_OK;
	for (const struct collective_rank *rank = found->ranks;
	     rank && status == STATUS_OK && output->rows < limit; rank = rank->hh.next)
		status = write_rank(output, found, rank);
	output_remark_on_rest(output, HASH_COUNT(found->ranks));
	return status;
}

static int write_rows(struct output *output, const struct collectives *found, uint64_t limit)
{
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < found->row_count && i < limit; i++)
		status = write_row(output, &found->rows[i]);
	output_remark_on_rest(output, found->row_count);
	return status;
}

/* There is one for each value of --by, and the first is the default. */
static const struct layout {
	const char *key;
	const struct output_column *columns;
	size_t column_count;
	int (*write)(struct output *output, const struct collectives *found, uint64_t limit);
} layouts[] = {
	{NULL, row_columns, ARRAY_LENGTH(row_columns), write_rows},
	{"rank", rank_columns, ARRAY_LENGTH(rank_columns), write_ranks},
	{"user", user_columns, ARRAY_LENGTH(user_columns), write_users},
};

/* Adds one caveat for each reason, with the number of collectives that it holds for. */
static void note_unmatched(const struct collectives *found, struct caveat_list *caveats)
{
	const char *noted[16];
	size_t noted_count = 0;
	for (size_t i = 0; i < found->row_count && noted_count < ARRAY_LENGTH(noted); i++) {
		const char *reason = found->rows[i].reason;
		for (size_t earlier = 0; reason && earlier < noted_count; earlier++)
			if (strcmp(noted[earlier], reason) == 0)
				reason = NULL;
		if (!reason)
			continue;
		noted[noted_count++] = reason;
		uint64_t count = 0;
		for (const struct collective_row *row = &found->rows[i];
		     row < found->rows + found->row_count; row++)
			if (row->reason && strcmp(row->reason, reason) == 0)
				count = stats_sum(count, row->count - row->matched);
		Kprof__Caveat *caveat =
			caveat_list_add(caveats, "collectives_unmatched",
					"Not matched: %s, such as those of '%s', since %s.",
					units_counted(count, "collective").text,
					found->rows[i].communicator, reason);
		if (caveat) {
			caveat->has_count = true;
			caveat->count = count;
		}
	}
}

static int finish(struct output *output, struct collectives *found)
{
	static const struct output_column columns[] = {
		{"count", .type = CELL_COUNT},
		{"matched", .type = CELL_COUNT},
		{"transfer_ns", .type = CELL_DURATION},
		{"wait_ns", .type = CELL_DURATION},
		{"estimated", .type = CELL_BOOLEAN},
		{"late_rank", .type = CELL_NUMBER},
		{"slow_communicator", .type = CELL_TEXT},
		{"verdict", .type = CELL_TEXT},
	};
	const struct cell cells[ARRAY_LENGTH(columns)] = {
		cell_number(found->count),
		cell_number(found->matched),
		cell_if(found->matched, found->transfer_ns),
		cell_if(found->matched, found->wait_ns),
		cell_number(found->is_estimated),
		cell_if(true, found->late_rank ? found->late_rank->rank : VALUE_UNKNOWN),
		cell_text(found->slow_link ? found->slow_link->communicator : NULL),
		cell_text(found->verdict),
	};
	output_object(output, "summary", columns, cells, ARRAY_LENGTH(columns));
	note_unmatched(found, &found->caveats);
	caveat_list_attach(&found->caveats, &found->coverage);
	return found->caveats.failed ? report_no_memory() : output_finish(output, &found->coverage);
}

static int show(const struct invocation *invocation, struct collectives *found,
		const struct layout *layout, uint64_t limit)
{
	struct output output;
	output_start(&output, invocation->format, stdout, layout->columns, layout->column_count);
	if (found->verdict)
		output_verdict(&output, "%s", found->verdict);
	else if (found->has_several_jobs)
		output_verdict(&output, "Several jobs have collectives: choose one with --job.");
	else if (!found->row_count)
		output_verdict(&output, "There are no collectives of NCCL here.");
	int status = layout->write(&output, found, limit);
	if (status == STATUS_OK)
		status = finish(&output, found);
	output_release(&output);
	if (!found->row_count && !found->coverage.sources)
		no_match_hint(&invocation->filters, &found->coverage);
	return status;
}

static int run(const struct invocation *invocation)
{
	const char *by = invocation_flag(invocation, FLAG_BY);
	const struct layout *layout = layouts;
	for (size_t i = 1; by && i < ARRAY_LENGTH(layouts); i++)
		if (strcmp(by, layouts[i].key) == 0)
			layout = &layouts[i];
	if (by && layout == layouts)
		return report_usage("--by: collectives takes rank or user, not '%s'", by);
	bool on_terminal = invocation->format == FORMAT_TABLE && isatty(STDOUT_FILENO);
	uint64_t limit = on_terminal ? TERMINAL_ROWS : UINT64_MAX;
	struct session session;
	int status = invocation_limit(invocation, FLAG_LIMIT, &limit);
	if (status == STATUS_OK)
		status = session_open(invocation, SESSION_READ, &session);
	if (status != STATUS_OK)
		return status;

	struct collectives found;
	status = session_close(
		&session, collectives_fetch(&session, &invocation->filters, MAX_RECORDS, &found));
	if (status == STATUS_OK)
		status = show(invocation, &found, layout, limit);
	collectives_release(&found);
	return status;
}

const struct command collectives_command = {
	.name = "collectives",
	.summary = "NCCL's transfer time against waiting, and who comes last",
	.description =
		"Shows each communicator, operation and size. A collective's least duration on\n"
		"any rank is its transfer, and the rest is waiting for the rank that came last.\n"
		"TRANSFER is summed over the collectives, and TOTAL and WAIT over the ranks too.\n"
		"BUS/S is the bus bandwidth, as NCCL's own tests give it.\n",
	.examples = "  kprofctl collectives --job 4812\n"
		    "  kprofctl collectives --job 4812 --by rank --since 10m\n",
	.takes_format = true,
	.takes_clickhouse = true,
	.filters = FILTERS_ALL,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
