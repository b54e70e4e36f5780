/*
 * Peers are found in two passes, from kernels alone, since not every trace names its communicators.
 *
 * First, members that call the same kernels in the same proportions form a set. That separates the
 * first, middle and last stages of most pipelines. Second, a set is split if its ranks fall into
 * equal blocks, contiguous or interleaved, that differ in their amount of work. Frameworks number
 * their ranks in such blocks, and faults do not follow them.
 */
#include "tools/kprofctl/analysis/stragglers/measures/peers.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Peers may differ in this share of their compute time's calls, and of their collectives. */
#define COMPUTE_TOLERANCE 0.1
#define COLLECTIVE_TOLERANCE 0.25
/* A member is tried against this many sets, which bounds the time for a fleet of unlike jobs. */
#define MAX_TRIED_SETS 256
#define MAX_STAGES 64
/* This many ranks may be missing after the highest one that is seen. */
#define MAX_MISSING_AT_END 8
/* Stages must explain all but this share of the differences in work. */
#define UNEXPLAINED_SHARE 0.5

/* Walks the kernels of two members side by side. A side is NULL if only the other has the kernel.
 */
struct pair_walk {
	const struct member *members[2];
	size_t next[2];
	const struct sample *sides[2];
};

/* Returns the next kernel's sample of either member, or NULL at the end. */
static const struct sample *walk_next(struct pair_walk *walk)
{
	const struct sample **sides = walk->sides;
	for (int i = 0; i < 2; i++) {
		const struct member *member = walk->members[i];
		sides[i] =
			walk->next[i] < member->call_count ? &member->calls[walk->next[i]] : NULL;
	}
	if (sides[0] && sides[1] && sides[0]->kernel_id != sides[1]->kernel_id)
		sides[sides[0]->kernel_id < sides[1]->kernel_id] = NULL;
	for (int i = 0; i < 2; i++)
		walk->next[i] += sides[i] != NULL;
	return sides[0] ?: sides[1];
}

/* Returns how much further `a` has come than `b`. `values` has room for the calls of `a`. */
static double scale_between(const struct member *a, const struct member *b, double *values)
{
	size_t count = 0;
	for (struct pair_walk walk = {.members = {a, b}}; walk_next(&walk);)
		if (walk.sides[0] && walk.sides[1])
			values[count++] = walk.sides[0]->count / walk.sides[1]->count;
	return count ? members_median(values, count) : 1;
}

/* Returns how much the calls of two members differ. Up to 1, they are the same. */
static double distance(const struct member *a, const struct member *b, double *values)
{
	double scale = scale_between(a, b, values);
	/* These are indexed by whether the kernel is a collective. */
	double differing[2] = {0}, all[2] = {0};
	struct pair_walk walk = {.members = {a, b}};
	for (const struct sample *either; (either = walk_next(&walk));) {
		double calls = walk.sides[0] ? walk.sides[0]->count : 0;
		double other_calls = walk.sides[1] ? walk.sides[1]->count * scale : 0;
		bool waits = either->waits;
		double weight = waits ? 1 : either->total_ns / either->count;
		differing[waits] += weight * fabs(calls - other_calls);
		all[waits] += weight * fmax(calls, other_calls);
	}
	return fmax(differing[false] / fmax(all[false], 1) / COMPUTE_TOLERANCE,
		    differing[true] / fmax(all[true], 1) / COLLECTIVE_TOLERANCE);
}

static int compare_by_set(const void *left, const void *right, void *context)
{
	const struct member *members = context;
	const struct member *a = &members[*(const size_t *)left];
	const struct member *b = &members[*(const size_t *)right];
	return COMPARE(a->peer_set, b->peer_set) ?: COMPARE(a->group->rank, b->group->rank)
						     ?: COMPARE(a, b);
}

/* Lists the members of each of sets->count sets. */
static int index_sets(const struct members *members, struct peer_sets *sets)
{
	free(sets->items);
	free(sets->order);
	sets->items = calloc(sets->count + 1, sizeof(*sets->items));
	sets->order = calloc(members->count + 1, sizeof(*sets->order));
	if (!sets->items || !sets->order)
		return -ENOMEM;
	for (size_t i = 0; i < members->count; i++)
		sets->order[i] = i;
	qsort_r(sets->order, members->count, sizeof(*sets->order), compare_by_set, members->items);
	for (size_t i = 0; i < members->count; i++) {
		struct peer_set *set = &sets->items[members->items[sets->order[i]].peer_set];
		if (set->count++ == 0)
			set->members = &sets->order[i];
	}
	return 0;
}

/* The first member of a set stands for it. */
struct leader {
	struct member *member;
	size_t followers;
	/* This many members have joined only because they are unlike all others. */
	size_t guests;
};

struct sorting {
	struct leader *leaders;
	size_t count;
	double *values;
};

/* Returns the nearest of the leaders that have enough followers and are within reach, or NULL. */
static struct leader *nearest(const struct sorting *sorting, const struct member *member,
			      size_t least_followers, double reach)
{
	struct leader *best = NULL;
	for (size_t i = sorting->count, tried = 0; i-- > 0 && tried < MAX_TRIED_SETS;) {
		struct leader *leader = &sorting->leaders[i];
		if (leader->followers < least_followers)
			continue;
		tried++;
		double away = distance(member, leader->member, sorting->values);
		if (away <= reach) {
			reach = away;
			best = leader;
		}
	}
	return best;
}

static void place_lone_members(const struct sorting *sorting)
{
	for (size_t i = 0; i < sorting->count; i++) {
		struct member *member = sorting->leaders[i].member;
		if (sorting->leaders[i].followers)
			continue;
		struct leader *leader = nearest(sorting, member, 1, INFINITY);
		member->unlike = true;
		/* The median of a set must stay with those that do the same work. */
		if (!leader || leader->guests++ < leader->followers)
			member->peer_set = (leader ?: sorting->leaders)->member->peer_set;
	}
}

int peers_by_calls(struct members *members, const size_t *chosen, size_t count, bool one_job,
		   struct peer_sets *sets)
{
	size_t most_calls = 0;
	for (size_t i = 0; i < count; i++)
		if (members->items[chosen[i]].call_count > most_calls)
			most_calls = members->items[chosen[i]].call_count;
	struct sorting sorting = {calloc(count + 1, sizeof(struct leader)), 0,
				  calloc(most_calls + 1, sizeof(double))};
	int rc = sorting.leaders && sorting.values ? 0 : -ENOMEM;
	for (size_t i = 0; rc == 0 && i < count; i++) {
		struct member *member = &members->items[chosen[i]];
		struct leader *leader = nearest(&sorting, member, 0, 1);
		member->peer_set = leader ? leader->member->peer_set : sets->count++;
		if (leader)
			leader->followers++;
		else
			sorting.leaders[sorting.count++].member = member;
	}
	if (rc == 0 && one_job)
		place_lone_members(&sorting);
	free(sorting.leaders);
	free(sorting.values);
	return rc;
}

/* A set that may be split, with what is known of all members. */
struct splitting {
	const struct peer_set *set;
	const struct member *members;
	const struct workload *loads;
	/* This has room for a value of each member. */
	double *values;
	bool is_pipeline;
	/* A stage may have a single member, since the other rank of its pair may be missing. */
	bool may_lack_a_partner;
};

/*
 * A member is in stage (place / run) % stages. Its place is its position in the set or, with
 * `by_rank`, its rank, which stays the same when other ranks are missing.
 */
struct layout {
	size_t stages;
	size_t run;
	bool by_rank;
	/* This is the sum of each member's distance from its stage's median, in logarithms. */
	double error;
	double spread;
	size_t heaviest;
};

static size_t rank_at(const struct splitting *splitting, size_t position)
{
	return splitting->members[splitting->set->members[position]].group->rank;
}

static size_t stage_of(const struct splitting *splitting, const struct layout *layout,
		       size_t position)
{
	size_t place = layout->by_rank ? rank_at(splitting, position) : position;
	return place / layout->run % layout->stages;
}

/* Sets where each stage starts in the values. Returns whether the stages are about equally large.
 */
static bool place_stages(const struct splitting *splitting, const struct layout *layout,
			 size_t *starts)
{
	size_t sizes[MAX_STAGES] = {0}, smallest = SIZE_MAX, largest = 0;
	for (size_t i = 0; i < splitting->set->count; i++)
		sizes[stage_of(splitting, layout, i)]++;
	for (size_t stage = 0, start = 0; stage < layout->stages; start += sizes[stage++]) {
		starts[stage] = start;
		smallest = MIN(smallest, sizes[stage] ?: SIZE_MAX);
		largest = MAX(largest, sizes[stage]);
	}
	return (smallest >= 2 || splitting->may_lack_a_partner) && smallest >= (largest + 1) / 2;
}

/* Returns the layout with its results. Its error is infinite if the set does not fit it. */
static struct layout try_layout(const struct splitting *splitting, struct layout layout)
{
	size_t starts[MAX_STAGES] = {0}, counts[MAX_STAGES] = {0};
	if (!place_stages(splitting, &layout, starts)) {
		layout.error = INFINITY;
		return layout;
	}
	for (size_t i = 0; i < splitting->set->count; i++) {
		size_t stage = stage_of(splitting, &layout, i);
		double work_ns = splitting->loads[splitting->set->members[i]].work_ns;
		if (work_ns > 0)
			splitting->values[starts[stage] + counts[stage]++] = log(work_ns);
	}
	double least = INFINITY, most = -INFINITY;
	for (size_t stage = 0; stage < layout.stages; stage++) {
		double *values = &splitting->values[starts[stage]];
		double median = members_median(values, counts[stage]);
		for (size_t i = 0; i < counts[stage]; i++)
			layout.error += fabs(values[i] - median);
		if (median > most)
			layout.heaviest = stage;
		least = fmin(least, median);
		most = fmax(most, median);
	}
	layout.spread = most - least;
	return layout;
}

static void keep_better(const struct splitting *splitting, struct layout layout, double threshold,
			struct layout *best)
{
	layout = try_layout(splitting, layout);
	if (layout.error < best->error && layout.spread > log1p(threshold))
		*best = layout;
}

/* Returns the layout with the fewest stages that explains the work. It has one stage if none does.
 */
static struct layout find_layout(const struct splitting *splitting, double threshold)
{
	size_t count = splitting->set->count;
	struct layout best = try_layout(splitting, (struct layout){.stages = 1, .run = 1});
	size_t ranks = rank_at(splitting, count - 1) + 1;
	best.error *= UNEXPLAINED_SHARE;
	for (size_t stages = 2; stages <= MAX_STAGES && 2 * stages <= count + 1; stages++) {
		/* A stage that lacks half of its ranks is at most as long as the whole set. */
		for (size_t run = 1; run <= count; run++) {
			size_t period = run * stages;
			struct layout layout = {.stages = stages, .run = run};
			if (count % period == 0 && 2 * stages <= count)
				keep_better(splitting, layout, threshold, &best);
			layout.by_rank = true;
			if (splitting->is_pipeline &&
			    (period - ranks % period) % period <= MAX_MISSING_AT_END)
				keep_better(splitting, layout, threshold, &best);
		}
		/* More stages always fit a little better, so they must halve the error again. */
		if (best.stages == stages)
			best.error *= UNEXPLAINED_SHARE;
	}
	return best;
}

static bool heaviest_has_slow_gpus(const struct splitting *splitting, const struct layout *layout)
{
	size_t slow = 0, evenly_slow = 0, all = 0;
	for (size_t i = 0; i < splitting->set->count; i++) {
		const struct workload *load = &splitting->loads[splitting->set->members[i]];
		if (stage_of(splitting, layout, i) != layout->heaviest)
			continue;
		all++;
		slow += load->slow_gpu;
		evenly_slow += load->evenly_slow;
	}
	/* One rank that is evenly slower than three or more is no stage of its own. */
	return 2 * slow > all || (all == 1 && evenly_slow && splitting->set->count > 3);
}

/* Returns whether the member's job lacks a rank, if it is made of stages of two ranks each. */
static bool lacks_half_of_a_pair(const struct members *members, const struct member *member)
{
	size_t seen = 0, ranks = 0;
	for (const struct member *each = members->items; each < members->items + members->count;
	     each++) {
		if (members_compare_jobs(each->group, member->group) == 0) {
			seen++;
			ranks = MAX(ranks, (size_t)each->group->rank + 1);
		}
	}
	return seen < ranks || seen % 2;
}

int peers_split_stages(struct members *members, const struct workload *loads, double threshold,
		       struct peer_sets *sets)
{
	double *values = calloc(members->count + 1, sizeof(*values));
	int rc = values ? index_sets(members, sets) : -ENOMEM;
	for (size_t number = 0, before = sets->count; rc == 0 && number < before; number++) {
		const struct peer_set *set = &sets->items[number];
		if (set->count < 3)
			continue;
		const struct member *first = &members->items[set->members[0]];
		bool is_pipeline = peers_holds_a_part(first);
		const struct splitting splitting = {
			set,         members->items,
			loads,       values,
			is_pipeline, is_pipeline && lacks_half_of_a_pair(members, first)};
		struct layout layout = find_layout(&splitting, threshold);
		if (layout.stages == 1 || heaviest_has_slow_gpus(&splitting, &layout))
			continue;
		for (size_t i = 0; i < set->count; i++)
			members->items[set->members[i]].peer_set =
				sets->count + stage_of(&splitting, &layout, i);
		sets->count += layout.stages;
	}
	free(values);
	return rc == 0 ? index_sets(members, sets) : rc;
}

bool peers_holds_a_part(const struct member *member)
{
	for (const struct sample *call = member->calls; call < member->calls + member->call_count;
	     call++)
		if (call->waits && strcasestr(call->keys->work->kernel->name, "SendRecv"))
			return true;
	return false;
}

bool peers_prove_slow_gpu(const struct kernel_ratios *by_name, const struct kernel_ratios *by_shape,
			  bool work_may_differ, double threshold)
{
	const struct kernel_ratios *ratios = by_shape->all_compute_ns > 0 ? by_shape : by_name;
	/* More work makes some kernels longer than others, and a slower clock does not. */
	return kernel_ratios_all_slower(ratios, threshold) &&
	       (kernel_ratios_have_shapes(ratios) || !work_may_differ ||
		kernel_ratios_are_even(ratios));
}

struct workload peers_workload(const struct kernel_ratios *by_name,
			       const struct kernel_ratios *by_shape, bool holds_parts,
			       double threshold)
{
	/* Only equal shapes can tell a whole stage of slow GPUs from a stage with more work. */
	bool can_tell = !holds_parts || kernel_ratios_have_shapes(by_shape);
	return (struct workload){by_name->all_compute_ns / by_name->progress,
				 can_tell &&
					 peers_prove_slow_gpu(by_name, by_shape, false, threshold),
				 peers_prove_slow_gpu(by_name, by_shape, true, threshold)};
}

void peer_sets_release(struct peer_sets *sets)
{
	free(sets->items);
	free(sets->order);
	*sets = (struct peer_sets){0};
}
