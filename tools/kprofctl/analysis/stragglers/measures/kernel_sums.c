/* A large job has tens of thousands of groups, so they are visited and never held as messages. */
#include "tools/kprofctl/analysis/stragglers/measures/kernel_sums.h"

#include <errno.h>
#include <stdlib.h>

#include "proto/util/array.h"
#include "tools/kprofctl/analysis/stragglers/measures/members.h"

static int add_sum(void *context, const Kprof__Group *group, struct lasting_keys keys)
{
	struct kernel_sums *sums = context;
	const Kprof__Statistics *statistics = group->statistics;
	if (statistics->count == 0)
		return 0;
	if (ARRAY_RESERVE(sums->items, sums->capacity, sums->count + 1) < 0)
		return -ENOMEM;
	sums->items[sums->count++] = (struct kernel_sum){
		keys, statistics->count, statistics->total_ns, statistics->max_ns, statistics->m2};
	return 0;
}

static int compare_jobs(const void *a, const void *b)
{
	return members_compare_jobs(((const struct kernel_sum *)a)->keys.whose,
				    ((const struct kernel_sum *)b)->keys.whose);
}

static void sort_by_job(struct kernel_sums *sums)
{
	size_t sorted = 1;
	while (sorted < sums->count &&
	       compare_jobs(&sums->items[sorted - 1], &sums->items[sorted]) <= 0)
		sorted++;
	if (sorted < sums->count)
		qsort(sums->items, sums->count, sizeof(*sums->items), compare_jobs);
}

int kernel_sums_fetch(const struct session *session, const struct filter_list *filters,
		      enum kernel_sums_mode mode, struct kernel_sums *sums)
{
	struct grouping grouping = {{GROUP_KERNEL, GROUP_JOB, GROUP_RANK, GROUP_HOST, GROUP_GPU},
				    5};
	struct groups_needs needs = {.visit = add_sum, .context = sums};
	if (mode == KERNEL_SUMS_BY_SHAPE)
		grouping.keys[grouping.count++] = GROUP_SHAPE;
	if (mode == KERNEL_SUMS_BY_NAME)
		needs.unused = GROUPS_NO_PERCENTILES | GROUPS_ONLY_DURATIONS | GROUPS_NO_EXTREMES;
	*sums = (struct kernel_sums){0};
	struct groups visited;
	int status = groups_fetch_some(session, filters, &grouping, needs, &visited);
	sums->answer = visited.answer;
	sort_by_job(sums);
	return status;
}

void kernel_sums_release(struct kernel_sums *sums)
{
	free(sums->items);
	answer_release(&sums->answer);
	*sums = (struct kernel_sums){0};
}

static const Kprof__Group *whose_sum(const void *items, size_t index)
{
	return ((const struct kernel_sum *)items)[index].keys.whose;
}

struct kernel_slice kernel_sums_of_job(const struct kernel_sums *sums, struct job job)
{
	struct index_range range = members_find_job(sums->items, sums->count, whose_sum, job);
	return (struct kernel_slice){range.count ? &sums->items[range.first] : NULL, range.count};
}
