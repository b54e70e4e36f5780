/*
 * Makes findings of the lasting slowdowns of a job. Each adds some time to every step from then on,
 * until a later speed-up takes that away again. Slowdowns with one cause and rank are one finding.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/text_buffer.h"
#include "tools/kprofctl/analysis/changes/step_changes.h"
#include "tools/kprofctl/analysis/explain/account.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"

struct slowdown {
	/* A step still takes this much longer because of it. */
	double extra_ns;
	double lost_ns;
	/* A speed-up took most of it away at this time, or it is 0. */
	uint64_t ended_ns;
};

static bool is_slowdown(const struct step_change *change)
{
	return change->after_ns > change->before_ns && !change->cause.is_work;
}

/* A speed-up is taken to undo the latest slowdowns. */
static void apply(const struct step_change *changes, struct slowdown *slowdowns, size_t index)
{
	double change_ns = changes[index].after_ns - changes[index].before_ns;
	if (changes[index].cause.is_work)
		return;
	slowdowns[index].extra_ns = fmax(change_ns, 0);
	for (size_t i = index; change_ns < 0 && i-- > 0;) {
		double undone_ns = fmin(slowdowns[i].extra_ns, -change_ns);
		slowdowns[i].extra_ns -= undone_ns;
		change_ns += undone_ns;
		if (undone_ns > slowdowns[i].extra_ns) {
			slowdowns[i].extra_ns = 0;
			slowdowns[i].ended_ns = changes[index].time_ns;
		}
	}
}

static void add_up_losses(const struct step_changes *changes, struct slowdown *slowdowns)
{
	size_t applied = 0;
	for (size_t i = 0; i < changes->minutes.count; i++) {
		const struct group *minute = &changes->minutes.items[i];
		while (applied < changes->count &&
		       changes->items[applied].time_ns <= minute->message->minute_ns)
			apply(changes->items, slowdowns, applied++);
		for (size_t j = 0; j < applied; j++)
			slowdowns[j].lost_ns += slowdowns[j].extra_ns * (double)minute->stats.count;
	}
}

static bool are_alike(const struct change_cause *a, const struct change_cause *b)
{
	return strcmp(a->name, b->name) == 0 && a->has_rank == b->has_rank &&
	       (!a->has_rank || a->rank == b->rank);
}

static enum time_part part_of(const struct change_cause *cause)
{
	for (int idle = 0; idle < IDLE_CAUSE_COUNT; idle++)
		if (strcmp(cause->name, idle_cause_name(idle)) == 0)
			return (enum time_part)idle;
	return strcmp(cause->name, "communication") == 0 ? PART_COMMUNICATION : PART_COMPUTE;
}

static const char *advice_on(const struct account *account, const struct change_cause *cause)
{
	enum time_part part = part_of(cause);
	if (part == PART_COMMUNICATION)
		return ADVICE_ON_LINKS;
	if (part == PART_INPUT)
		return "Look at what the loader met then: slower storage, other data, or busy CPUs.";
	if (part != PART_COMPUTE)
		return idle_split_advice(&account->idle, (enum idle_cause)part);
	if (strcmp(cause->name, "kernel") == 0)
		return "Find what changed for that kernel then: its data, or how it is launched.";
	return "Check the GPU's clocks, temperature and power limit, and whether it is shared.";
}

static uint64_t take(struct account *account, const struct change_cause *cause, uint64_t lost_ns)
{
	size_t slow_gpus = cause->has_rank ? 1 : account->job->time.gpus;
	return account_take_delay(account, part_of(cause), slow_gpus, lost_ns);
}

static void append_dates(struct buffer *out, const struct step_change *change,
			 const struct slowdown *slowdown)
{
	text_append_format(out, "At %s a step went from %s to %s",
			   units_local(change->time_ns, "%F %H:%M", 0).text,
			   units_duration((uint64_t)change->before_ns).text,
			   units_duration((uint64_t)change->after_ns).text);
	if (slowdown->ended_ns)
		text_append_format(out, ", until %s",
				   units_local(slowdown->ended_ns, "%F %H:%M", 0).text);
	text_append(out, ".");
}

/* Returns the finding that already blames the rank which made the change, or NULL. */
static struct finding *finding_of_rank(const struct explanation *explanation,
				       const struct change_cause *cause)
{
	for (size_t i = 0; cause->has_rank && i < explanation->count; i++) {
		struct finding *finding = &explanation->findings[i];
		if (strcmp(finding->name, "straggler") == 0 && finding->rank.known &&
		    finding->rank.number == cause->rank)
			return finding;
	}
	return NULL;
}

/* `change` is the costliest of `times` slowdowns that are alike, and together cost `lost_ns`. */
static int add_finding(struct account *account, const struct step_change *change,
		       const struct slowdown *slowdown, size_t times, uint64_t lost_ns)
{
	const struct change_cause *cause = &change->cause;
	struct finding *finding = finding_of_rank(account->explanation, cause);
	if (finding) {
		if (lost_ns > finding->lost_ns)
			finding->lost_ns += take(account, cause, lost_ns - finding->lost_ns);
		if (!finding->time.known)
			finding->time = cell_number(change->time_ns);
		text_append(&finding->evidence, " ");
		append_dates(&finding->evidence, change, slowdown);
		return STATUS_OK;
	}
	if (slowdown->ended_ns && account_percent(account, lost_ns) < FAULT_LEAST_PERCENT)
		return STATUS_OK;
	finding = account_add(account, "change", take(account, cause, lost_ns), NULL);
	if (!finding)
		return report_no_memory();
	finding->time = cell_number(change->time_ns);
	finding->rank = CELL_OF(cause, rank);
	account->has_communication_change |= part_of(cause) == PART_COMMUNICATION;
	text_append_format(&finding->title, "Steps became %.0f%% slower",
			   100 * (change->after_ns / change->before_ns - 1));
	if (cause->has_rank)
		text_append_format(&finding->title, " because of rank %u", cause->rank);
	append_dates(&finding->evidence, change, slowdown);
	text_append_format(&finding->evidence, " %s", (const char *)cause->reason.data);
	if (times > 1)
		text_append_format(&finding->evidence, " It happened %zu times.", times);
	text_append(&finding->advice, advice_on(account, cause));
	step_change_command(&finding->command, account->invocation, change);
	return STATUS_OK;
}

static int add_findings(struct account *account, const struct step_changes *changes,
			const struct slowdown *slowdowns)
{
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < changes->count; i++) {
		const struct step_change *change = &changes->items[i];
		bool is_costliest = is_slowdown(change);
		double lost_ns = 0;
		size_t times = 0;
		for (size_t j = 0; is_costliest && j < changes->count; j++) {
			if (!is_slowdown(&changes->items[j]) ||
			    !are_alike(&change->cause, &changes->items[j].cause))
				continue;
			is_costliest = slowdowns[j].lost_ns < slowdowns[i].lost_ns ||
				       (slowdowns[j].lost_ns == slowdowns[i].lost_ns && j >= i);
			lost_ns += slowdowns[j].lost_ns;
			times++;
		}
		if (is_costliest)
			status = add_finding(account, change, &slowdowns[i], times,
					     (uint64_t)lost_ns);
	}
	return status;
}

/* More work is no loss, but it is why the owner may see longer steps. */
static void note_latest_work(struct account *account, const struct step_changes *changes)
{
	for (size_t i = changes->count; i-- > 0;) {
		const struct step_change *change = &changes->items[i];
		if (!change->cause.is_work)
			continue;
		struct buffer *notes = &account->explanation->notes;
		text_append(notes, notes->length ? " " : "");
		append_dates(notes, change, &(struct slowdown){0});
		text_append_format(notes, " %s", (const char *)change->cause.reason.data);
		return;
	}
}

int find_changes(struct account *account)
{
	if (!account_has_series(account))
		return STATUS_OK;
	struct step_changes changes;
	int status = step_changes_find(account->session, &account->filters,
				       1 + STEP_CHANGES_DEFAULT_PERCENT / 100.0, &changes);
	struct slowdown *slowdowns = calloc(changes.count + 1, sizeof(*slowdowns));
	if (status == STATUS_OK && !slowdowns)
		status = report_no_memory();
	if (status == STATUS_OK) {
		add_up_losses(&changes, slowdowns);
		note_latest_work(account, &changes);
		status = add_findings(account, &changes, slowdowns);
	}
	free(slowdowns);
	step_changes_release(&changes);
	return status;
}
