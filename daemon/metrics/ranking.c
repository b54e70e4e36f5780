/*
 * Chooses the top kernels. Each kernel that ran lately is a candidate, weighted by its GPU time
 * with a half-life of two minutes. At each commit the heaviest candidates take the free places in
 * the top, or replace members that are clearly lighter.
 */
#include "daemon/metrics/ranking.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proto/util/clock.h"
#include "proto/util/hash.h"

/* When there are this many candidates, the lighter half is forgotten. */
#define MAX_CANDIDATES 8192
#define HALF_LIFE_NS (2 * MINUTE_NS)
/*
 * A candidate must be this much heavier than the member that it replaces. Each replacement gives
 * Prometheus new series to keep, so a near tie must cause none.
 */
#define REPLACEMENT_MARGIN 1.5
/* The whole top may be replaced this many times at once, and then one member in each interval. */
#define REPLACEMENT_BURST 2
#define REPLACEMENT_INTERVAL_NS (10 * SECOND_NS)

struct candidate {
	/* Its since_s is 0 unless it is in the top. */
	struct top_kernel kernel;
	/* This is its committed GPU time, which decays with age. */
	double recent_ns;
	struct kernel_totals pending;
	UT_hash_handle hh;
};

size_t ranking_size(const struct ranking *ranking)
{
	return HASH_COUNT(ranking->candidates);
}

static double weight_of(const struct candidate *candidate)
{
	return candidate->recent_ns + (double)candidate->pending.ns;
}

static int heaviest_first(const struct candidate *a, const struct candidate *b)
{
	return (weight_of(a) < weight_of(b)) - (weight_of(a) > weight_of(b));
}

static void forget_lighter_half(struct ranking *ranking)
{
	HASH_SORT(ranking->candidates, heaviest_first);
	size_t seen = 0;
	struct candidate *candidate, *next;
	HASH_ITER (hh, ranking->candidates, candidate, next) {
		if (++seen <= MAX_CANDIDATES / 2 || candidate->kernel.since_s)
			continue;
		kernel_totals_add(&ranking->unranked, candidate->pending);
		HASH_DEL(ranking->candidates, candidate);
		free(candidate);
	}
}

static struct candidate *add_candidate(struct ranking *ranking, uint64_t id, const char *name)
{
	if (ranking_size(ranking) >= MAX_CANDIDATES)
		forget_lighter_half(ranking);
	char *shortened = short_name(name);
	struct candidate *candidate = shortened ? calloc(1, sizeof(*candidate)) : NULL;
	if (candidate) {
		struct top_kernel *kernel = &candidate->kernel;
		*kernel = (struct top_kernel){.id = id};
		snprintf(kernel->short_name, sizeof(kernel->short_name), "%s", shortened);
		HASH_ADD(hh, ranking->candidates, kernel.id, sizeof(id), candidate);
	}
	free(shortened);
	if (candidate && HASH_ADDED(candidate))
		return candidate;
	free(candidate);
	return NULL;
}

void ranking_add(struct ranking *ranking, uint64_t id, const char *name, enum kernel_class class,
		 struct kernel_totals added)
{
	struct candidate *candidate;
	HASH_FIND(hh, ranking->candidates, &id, sizeof(id), candidate);
	if (!candidate)
		candidate = add_candidate(ranking, id, name);
	kernel_totals_add(candidate ? &candidate->pending : &ranking->unranked, added);
	if (candidate)
		candidate->kernel.class = class;
}

static void decay_weights(struct ranking *ranking, uint64_t now_ns)
{
	double passed_ns = now_ns > ranking->ranked_ns ? (double)(now_ns - ranking->ranked_ns) : 0;
	ranking->ranked_ns = now_ns;
	ranking->replacements = fmin(ranking->replacements + passed_ns / REPLACEMENT_INTERVAL_NS,
				     (double)(REPLACEMENT_BURST * ranking->places));
	double decay = exp2(-passed_ns / HALF_LIFE_NS);
	for (struct candidate *each = ranking->candidates; each; each = each->hh.next)
		each->recent_ns *= decay;
}

static void retire(struct top *top, struct top_kernel *kernel, uint64_t stamp_s)
{
	kernel_totals_add(&top->retired, kernel->totals);
	top->retired_s = stamp_s;
	kernel->totals = (struct kernel_totals){0};
	kernel->since_s = 0;
}

/* The candidates must be sorted. */
static void choose(struct ranking *ranking, uint64_t stamp_s)
{
	struct candidate *members[RANKING_MAX_TOP];
	size_t member_count = 0;
	for (struct candidate *each = ranking->candidates; each; each = each->hh.next)
		if (each->kernel.since_s)
			members[member_count++] = each;

	size_t free_places = ranking->places - member_count;
	for (struct candidate *each = ranking->candidates; each; each = each->hh.next) {
		if (each->kernel.since_s || !each->pending.launches)
			continue;
		if (free_places) {
			free_places--;
		} else if (member_count && ranking->replacements >= 1 &&
			   weight_of(each) >
				   REPLACEMENT_MARGIN * weight_of(members[member_count - 1])) {
			ranking->replacements--;
			retire(&ranking->top, &members[--member_count]->kernel, stamp_s);
		} else {
			return;
		}
		each->kernel.since_s = ranking->stamp_s = stamp_s;
	}
}

void ranking_commit(struct ranking *ranking, uint64_t now_ns)
{
	decay_weights(ranking, now_ns);
	HASH_SORT(ranking->candidates, heaviest_first);
	choose(ranking, MAX(now_ns / SECOND_NS, ranking->stamp_s + 1));

	struct top *top = &ranking->top;
	top->count = 0;
	kernel_totals_add(&top->other, ranking->unranked);
	for (struct candidate *each = ranking->candidates; each; each = each->hh.next) {
		each->recent_ns = weight_of(each);
		kernel_totals_add(each->kernel.since_s ? &each->kernel.totals : &top->other,
				  each->pending);
		if (each->kernel.since_s)
			top->kernels[top->count++] = each->kernel;
	}
	ranking_discard(ranking);
}

void ranking_discard(struct ranking *ranking)
{
	ranking->unranked = (struct kernel_totals){0};
	for (struct candidate *each = ranking->candidates; each; each = each->hh.next)
		each->pending = (struct kernel_totals){0};
}

void ranking_release(struct ranking *ranking)
{
	HASH_RELEASE(ranking->candidates, free);
}
