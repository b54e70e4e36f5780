/* Implements `kprofctl idle`, which says why the GPU waits. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/model/stats.h"
#include "proto/util/array.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/analysis/steps/idle_split.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/views/no_match.h"
#include "tools/kprofctl/views/view.h"

enum {
	FLAG_BY,
	FLAG_LIMIT
};

static const struct flag flags[] = {
	[FLAG_BY] = {"by", "KEY", "user: the causes of each user's own idle time"},
	[FLAG_LIMIT] = {"limit", "N", "at most N rows, or all (the default)"},
};

/* With --by user there is one for each user, the one with the most idle time first. */
struct user_splits {
	struct user_split {
		uint32_t uid;
		uint64_t idle_ns;
		struct idle_split split;
	} * items;
	size_t count;
};

/* Each has a value if all processes and GPUs of the answer share it. */
static const struct view_field shared_fields[] = {
	{FIELD_JOB, 0, NOT_SHOWN},        {FIELD_RANK, 0, NOT_SHOWN},
	{FIELD_HOST, 0, NOT_SHOWN},       {FIELD_PID, 0, NOT_SHOWN},
	{FIELD_GPU, 0, NOT_SHOWN},        {FIELD_GPU_UUID, 0, NOT_SHOWN},
	{FIELD_NAMESPACE, 0, NOT_SHOWN},  {FIELD_ARRAY_JOB, 0, NOT_SHOWN},
	{FIELD_ARRAY_TASK, 0, NOT_SHOWN},
};

enum cause_column {
	CAUSE_NAME,
	CAUSE_IDLE,
	CAUSE_PER_STEP,
	CAUSE_PERCENT,
	CAUSE_WALL_PERCENT,
	CAUSE_RANGE,
	CAUSE_RANGE_PERCENT,
	CAUSE_CALL,
	CAUSE_ADVICE,
	CAUSE_HOST_WAS_IN,
	CAUSE_COLUMN_COUNT
};

static const struct output_column cause_columns[CAUSE_COLUMN_COUNT] = {
	[CAUSE_NAME] = {"cause", "CAUSE", .type = CELL_TEXT, .readable_width = 11},
	[CAUSE_IDLE] = {"idle_ns", "IDLE", .type = CELL_DURATION},
	[CAUSE_PER_STEP] = {"per_step_ns", "PER STEP", .type = CELL_DURATION, .dispensable = 1},
	[CAUSE_PERCENT] = {"percent", "%", .type = CELL_PERCENT},
	[CAUSE_WALL_PERCENT] = {"wall_percent", .type = CELL_PERCENT},
	[CAUSE_RANGE] = {"range", .type = CELL_TEXT},
	[CAUSE_RANGE_PERCENT] = {"range_percent", .type = CELL_PERCENT},
	[CAUSE_CALL] = {"call", .type = CELL_TEXT},
	[CAUSE_ADVICE] = {"advice", .type = CELL_TEXT},
	[CAUSE_HOST_WAS_IN] = {NULL, "THE HOST WAS IN", .type = CELL_TEXT, .dispensable = 2,
			       .readable_width = 30},
};

static double percent_of(uint64_t part, uint64_t whole)
{
	return 100 * (double)part / (double)whole;
}

/* Returns whether the answer has more than one job. */
static bool set_shared(struct row *shared, const struct idle_split *split)
{
	bool several_jobs = false;
	for (size_t i = 0; i < split->row_count; i++) {
		struct row row = {0};
		row_set_source(&row, split->rows[i]->source);
		row_set_device(&row, split->rows[i]->gpu);
		if (i == 0)
			*shared = row;
		several_jobs |= row_compare(shared, &row, FIELD_JOB) != 0;
		for (size_t j = 0; j < ARRAY_LENGTH(shared_fields); j++)
			if (row_compare(shared, &row, shared_fields[j].field) != 0)
				shared->cells[shared_fields[j].field] = (struct cell){0};
	}
	return several_jobs;
}

static int write_cause(struct view *view, struct row *row, const struct idle_split *split,
		       const struct cause_time *time)
{
	struct cell cells[CAUSE_COLUMN_COUNT] = {
		[CAUSE_NAME] = cell_text(idle_cause_name(time->cause)),
		[CAUSE_IDLE] = cell_number(time->idle_ns),
		[CAUSE_PERCENT] = cell_real(percent_of(time->idle_ns, split->idle_ns)),
		[CAUSE_WALL_PERCENT] = cell_real(percent_of(time->idle_ns, split->wall_ns)),
		[CAUSE_RANGE] = cell_text(time->range ?: time->call),
		[CAUSE_CALL] = cell_text(time->call),
		[CAUSE_ADVICE] = cell_text(time->advice),
	};
	if (split->steps)
		cells[CAUSE_PER_STEP] =
			cell_number((time->in_steps_ns + split->steps / 2) / split->steps);

	struct buffer place = {0};
	text_append(&place, time->call ?: "");
	if (time->range) {
		cells[CAUSE_RANGE_PERCENT] = cell_real(percent_of(time->range_ns, time->idle_ns));
		text_append_format(&place, "%s%s (%.0f%%)", time->call ? ", " : "", time->range,
				   cells[CAUSE_RANGE_PERCENT].real);
	}
	cells[CAUSE_HOST_WAS_IN] = cell_text(text_finish(&place));
	row->extra = cells;
	int status = place.failed ? report_no_memory() : view_row(view, row);
	row->extra = NULL;
	buffer_release(&place);
	return status;
}

static void write_verdict(struct output *output, const struct idle_split *split)
{
	const char *subject = split->row_count == 1 ? "The GPU is" : "The GPUs are";
	double idle_percent = percent_of(split->idle_ns, split->wall_ns);
	const struct cause_time *first = &split->causes[0];
	if (split->wall_ns == 0)
		return;
	if (split->count == 0 || !first->advice) {
		output_verdict(output, "%s busy %.1f%% of the time: idle time is not the problem.",
			       subject, 100 - idle_percent);
		return;
	}
	const char *how_much = first->idle_ns > split->idle_ns / 2 ? "mostly" : "above all";
	/* Time that was not traced counts as idle, though the GPU may have been busy in it. */
	const char *idle = "idle";
	if (caveats_contain(&split->coverage, "idle_untraced"))
		idle = "idle or untraced";
	if (first->cause == IDLE_UNEXPLAINED)
		output_verdict(output, "%s %s %.0f%% of the time, %s for no known cause.", subject,
			       idle, idle_percent, how_much);
	else
		output_verdict(output, "%s %s %.0f%% of the time, %s waiting for %s.", subject,
			       idle, idle_percent, how_much, idle_cause_meaning(first->cause));
}

static void write_footer(struct output *output, const struct idle_split *split, bool several_jobs)
{
	if (split->count == 0)
		return;
	if (split->causes[0].advice)
		output_remark(output, "Advice: %s", split->causes[0].advice);
	struct buffer text = {0};
	text_append_format(&text, "Total: %s idle of %s", units_duration(split->idle_ns).text,
			   units_duration(split->wall_ns).text);
	if (split->row_count > 1)
		text_append(&text, " of GPU time");
	if (split->steps)
		text_append_format(&text, ", with %s of %s.",
				   units_counted(split->steps, "step").text,
				   units_duration(split->step_ns / split->steps).text);
	else
		text_append(&text, ", with no whole step.");
	output_remark(output, "%s%s", text_finish(&text),
		      several_jobs ? " Several jobs are mixed here: choose one with --job." : "");
	buffer_release(&text);
}

static void write_summary(struct output *output, const struct idle_split *split)
{
	static const struct output_column columns[] = {
		{"wall_ns", .type = CELL_DURATION},     {"idle_ns", .type = CELL_DURATION},
		{"idle_percent", .type = CELL_PERCENT}, {"steps", .type = CELL_COUNT},
		{"step_ns", .type = CELL_DURATION},
	};
	const struct cell cells[ARRAY_LENGTH(columns)] = {
		cell_number(split->wall_ns),
		cell_number(split->idle_ns),
		cell_real(percent_of(split->idle_ns, split->wall_ns)),
		cell_number(split->steps),
		split->steps ? cell_number(split->step_ns / split->steps) : (struct cell){0},
	};
	output_object(output, "summary", columns, cells, ARRAY_LENGTH(columns));
}

static int write_causes(struct view *view, struct row *row, const struct idle_split *split,
			uint64_t limit)
{
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < split->count && view->output.rows < limit;
	     i++)
		status = write_cause(view, row, split, &split->causes[i]);
	return status;
}

static int write_users(struct view *view, const struct user_splits *users, uint64_t limit)
{
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < users->count; i++) {
		struct row row = {0};
		set_shared(&row, &users->items[i].split);
		row_set_user(&row, users->items[i].uid);
		status = write_causes(view, &row, &users->items[i].split, limit);
	}
	return status;
}

static int show(const struct invocation *invocation, const struct idle_split *split,
		const struct user_splits *users, uint64_t limit)
{
	struct view view = {0};
	if (users->items)
		view_add(&view, user_fields, USER_FIELD_COUNT);
	view_add(&view, shared_fields, ARRAY_LENGTH(shared_fields));
	for (int i = 0; i < CAUSE_COLUMN_COUNT; i++)
		view_add_extra(&view, cause_columns[i]);
	view_start(&view, invocation->format, stdout);

	struct row row = {0};
	bool several_jobs = set_shared(&row, split);
	write_verdict(&view.output, split);
	int status = users->items ? write_users(&view, users, limit)
				  : write_causes(&view, &row, split, limit);
	size_t rows = users->items ? 0 : split->count;
	for (size_t i = 0; i < users->count; i++)
		rows += users->items[i].split.count;
	if (status == STATUS_OK) {
		write_footer(&view.output, split, several_jobs);
		output_remark_on_rest(&view.output, rows);
		write_summary(&view.output, split);
		status = output_finish(&view.output, &split->coverage);
	}
	output_release(&view.output);
	if (split->row_count == 0)
		no_match_hint(&invocation->filters, &split->coverage);
	return status;
}

static int by_idle_time(const void *left, const void *right)
{
	const struct user_split *a = left, *b = right;
	if (a->idle_ns != b->idle_ns)
		return a->idle_ns > b->idle_ns ? -1 : 1;
	return (a->uid > b->uid) - (a->uid < b->uid);
}

static int list_users(const struct idle_split *whole, struct user_splits *users)
{
	users->items = calloc(whole->row_count + 1, sizeof(*users->items));
	if (!users->items)
		return report_no_memory();
	for (size_t i = 0; i < whole->row_count; i++) {
		const Kprof__Busy *busy = whole->rows[i];
		struct user_split *user = users->items;
		while (user < users->items + users->count && user->uid != busy->source->uid)
			user++;
		users->count += user == users->items + users->count;
		user->uid = busy->source->uid;
		user->idle_ns =
			stats_sum(user->idle_ns, busy->to_ns - busy->from_ns - busy->busy_ns);
	}
	qsort(users->items, users->count, sizeof(*users->items), by_idle_time);
	return STATUS_OK;
}

/* A reply's causes are sums over all of its processes, so each user takes a request. */
static int fetch_user(const struct session *session, const struct filter_list *given,
		      struct user_split *user)
{
	char uid[16];
	snprintf(uid, sizeof(uid), "%u", user->uid);
	struct filter_list filters = {0};
	int status = filter_list_copy(&filters, given, FILTER_BIT(FILTER_USER));
	if (status == STATUS_OK)
		status = filter_list_add(&filters, FILTER_USER, uid, 0);
	if (status == STATUS_OK)
		status = idle_split_fetch(session, &filters, &user->split);
	filter_list_release(&filters);
	return status;
}

static int run(const struct invocation *invocation)
{
	const char *by = invocation_flag(invocation, FLAG_BY);
	if (by && strcmp(by, "user") != 0)
		return report_usage("--by: idle takes user, not '%s'", by);
	struct session session;
	uint64_t limit = UINT64_MAX;
	int status = invocation_limit(invocation, FLAG_LIMIT, &limit);
	if (status == STATUS_OK)
		status = session_open(invocation, SESSION_READ, &session);
	if (status != STATUS_OK)
		return status;
	struct idle_split split;
	struct user_splits users = {0};
	status = idle_split_fetch(&session, &invocation->filters, &split);
	if (status == STATUS_OK && by)
		status = list_users(&split, &users);
	for (size_t i = 0; status == STATUS_OK && i < users.count; i++)
		status = fetch_user(&session, &invocation->filters, &users.items[i]);
	status = session_close(&session, status);
	if (status == STATUS_OK)
		status = show(invocation, &split, &users, limit);
	for (size_t i = 0; i < users.count; i++)
		idle_split_release(&users.items[i].split);
	free(users.items);
	idle_split_release(&split);
	return status;
}

const struct command idle_command = {
	.name = "idle",
	.summary = "why the GPU waits: idle time by cause, with advice",
	.description =
		"Splits the idle time of 'kprofctl overview' by cause: input (the next batch),\n"
		"sync (the host waited for the GPU), launch (the host cannot keep up), startup\n"
		"(a kernel's first call) or unexplained. PER STEP counts only what lies in whole\n"
		"steps. With launch calls and ranges, it also says where the host was.\n",
	.examples = "  kprofctl idle --job 4812\n"
		    "  kprofctl idle --job 4812 --rank 3 --since 2d\n",
	.takes_format = true,
	.takes_clickhouse = true,
	.filters = FILTERS_ALL,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
