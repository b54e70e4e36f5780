/*
 * A user's wall time on a GPU is the union of their processes' wall times. If no two of those
 * overlap, their busy times simply add up. Otherwise the daemon is asked for that user's whole
 * GPUs.
 */
#include "tools/kprofctl/analysis/trend/busy_by_user.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "tools/kprofctl/output/report.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static const char *uuid_of(const Kprof__Busy *busy)
{
	return busy->gpu && busy->gpu->uuid ? busy->gpu->uuid : "";
}

static int by_user_gpu_and_start(const void *left, const void *right)
{
	const Kprof__Busy *a = *(const Kprof__Busy *const *)left;
	const Kprof__Busy *b = *(const Kprof__Busy *const *)right;
	int order = COMPARE(a->source->uid, b->source->uid);
	order = order ?: strcmp(uuid_of(a), uuid_of(b));
	return order ?: COMPARE(a->from_ns, b->from_ns);
}

static int by_idle_time(const void *left, const void *right)
{
	const struct trend_point *a = left, *b = right;
	int order = COMPARE(b->wall_ns - b->sum.busy_ns, a->wall_ns - a->sum.busy_ns);
	return order ?: COMPARE(a->sum.source->uid, b->sum.source->uid);
}

/* Sets the wall time and the GPUs from one user's sorted rows. Returns whether any rows overlap. */
static bool measure_wall_time(struct trend_point *user, const Kprof__Busy *const *rows,
			      size_t count)
{
	bool overlap = false;
	uint64_t held_until_ns = 0;
	user->wall_ns = user->gpus = 0;
	for (size_t i = 0; i < count; i++) {
		/* A GPU with no UUID is known only within its process. */
		if (i == 0 || !*uuid_of(rows[i]) ||
		    strcmp(uuid_of(rows[i - 1]), uuid_of(rows[i])) != 0) {
			user->gpus++;
			held_until_ns = 0;
		}
		overlap |= rows[i]->from_ns < held_until_ns;
		uint64_t from_ns = MAX(held_until_ns, rows[i]->from_ns);
		held_until_ns = MAX(held_until_ns, rows[i]->to_ns);
		user->wall_ns += held_until_ns - from_ns;
	}
	return overlap;
}

/* Replaces the user's busy times by ones in which overlapping work counts once. */
static int fetch_whole_gpus(const struct session *session, const struct filter_list *filters,
			    struct trend_point *user, struct caveat_list *caveats)
{
	char uid[16];
	snprintf(uid, sizeof(uid), "%" PRIu32, user->sum.source->uid);
	struct filter_list of_user = {0};
	struct busy_times gpus = {0};
	int status = filter_list_copy(&of_user, filters, FILTER_BIT(FILTER_USER));
	if (status == STATUS_OK)
		status = filter_list_add(&of_user, FILTER_USER, uid, 0);
	if (status == STATUS_OK)
		status = busy_times_fetch(session, &of_user, true, &gpus);
	if (status == STATUS_OK) {
		struct trend_point all = {.sum = KPROF__BUSY__INIT};
		for (size_t i = 0; i < gpus.count; i++)
			trend_point_add(&all, gpus.items[i]);
		all.sum.source = user->sum.source;
		all.sum.gpu = NULL;
		user->sum = all.sum;
		/* A running job has gone on since the first question. */
		user->wall_ns = MAX(user->wall_ns, all.sum.busy_ns);
		caveat_list_merge(caveats, gpus.answer.coverage);
	}
	busy_times_release(&gpus);
	filter_list_release(&of_user);
	return status;
}

int busy_by_user_make(const struct session *session, const struct filter_list *filters,
		      struct busy_times *processes, struct busy_by_user *users)
{
	const Kprof__Busy **rows = processes->items;
	*users =
		(struct busy_by_user){.items = calloc(processes->count + 1, sizeof(*users->items))};
	if (!users->items)
		return report_no_memory();
	caveat_list_merge(&users->caveats, processes->answer.coverage);
	if (processes->count)
		qsort(rows, processes->count, sizeof(Kprof__Busy *), by_user_gpu_and_start);
	int status = STATUS_OK;
	for (size_t first = 0, end = 0; status == STATUS_OK && end < processes->count;
	     first = end) {
		struct trend_point *user = &users->items[users->count++];
		while (end < processes->count && rows[end]->source->uid == rows[first]->source->uid)
			trend_point_add(user, rows[end++]);
		if (measure_wall_time(user, rows + first, end - first))
			status = fetch_whole_gpus(session, filters, user, &users->caveats);
	}
	qsort(users->items, users->count, sizeof(*users->items), by_idle_time);
	return status == STATUS_OK && users->caveats.failed ? report_no_memory() : status;
}

void busy_by_user_release(struct busy_by_user *users)
{
	free(users->items);
	caveat_list_release(&users->caveats);
	*users = (struct busy_by_user){0};
}
