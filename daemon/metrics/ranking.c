#include "daemon/metrics/ranking.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proto/util/clock.h"
#include "proto/util/hash.h"

/* When there are this many, the lighter half is forgotten. */
#define MAX_CONTENDERS 8192
#define HALF_LIFE_NS (2 * MINUTE_NS)
/* Each replacement is new series for Prometheus to keep, so near ties cause none. */
#define MARGIN 1.5
/* And they are rationed: this many times the top at once, and then one in each interval. */
#define REPLACEMENT_BURST 2
#define REPLACEMENT_INTERVAL_NS (10 * SECOND_NS)

struct contender {
	/* Its since_s is 0 unless it is in the top. */
	struct top_kernel kernel;
	/* Committed nanoseconds, fading with age. */
	double recent_ns;
	struct kernel_totals pending;
	UT_hash_handle hh;
};

size_t ranking_size(const struct ranking *ranking)
{
	return HASH_COUNT(ranking->contenders);
}

static double weight_of(const struct contender *contender)
{
	return contender->recent_ns + (double)contender->pending.ns;
}

static int heaviest_first(const struct contender *a, const struct contender *b)
{
	return (weight_of(a) < weight_of(b)) - (weight_of(a) > weight_of(b));
}

static void forget_the_lighter(struct ranking *ranking)
{
	HASH_SORT(ranking->contenders, heaviest_first);
	size_t seen = 0;
	struct contender *contender, *next;
	HASH_ITER (hh, ranking->contenders, contender, next) {
		if (++seen <= MAX_CONTENDERS / 2 || contender->kernel.since_s)
			continue;
		work_add(&ranking->unranked, contender->pending);
		HASH_DEL(ranking->contenders, contender);
		free(contender);
	}
}

static struct contender *add_contender(struct ranking *ranking, uint64_t id, const char *name)
{
	if (ranking_size(ranking) >= MAX_CONTENDERS)
		forget_the_lighter(ranking);
	char *brief = short_name(name);
	struct contender *contender = brief ? calloc(1, sizeof(*contender)) : NULL;
	if (contender) {
		struct top_kernel *kernel = &contender->kernel;
		*kernel = (struct top_kernel){.id = id, .class = kernel_class_of(name)};
		snprintf(kernel->short_name, sizeof(kernel->short_name), "%s", brief);
		HASH_ADD(hh, ranking->contenders, kernel.id, sizeof(id), contender);
	}
	free(brief);
	if (contender && HASH_ADDED(contender))
		return contender;
	free(contender);
	return NULL;
}

enum kernel_class ranking_add(struct ranking *ranking, uint64_t id, const char *name,
			      struct kernel_totals work)
{
	struct contender *contender;
	HASH_FIND(hh, ranking->contenders, &id, sizeof(id), contender);
	if (!contender)
		contender = add_contender(ranking, id, name);
	work_add(contender ? &contender->pending : &ranking->unranked, work);
	return contender ? contender->kernel.class : kernel_class_of(name);
}

static void pass_time(struct ranking *ranking, uint64_t now_ns)
{
	double passed_ns = now_ns > ranking->ranked_ns ? (double)(now_ns - ranking->ranked_ns) : 0;
	ranking->ranked_ns = now_ns;
	ranking->replacements = fmin(ranking->replacements + passed_ns / REPLACEMENT_INTERVAL_NS,
				     (double)(REPLACEMENT_BURST * ranking->places));
	double fading = exp2(-passed_ns / HALF_LIFE_NS);
	for (struct contender *each = ranking->contenders; each; each = each->hh.next)
		each->recent_ns *= fading;
}

static void retire(struct top *top, struct top_kernel *kernel, uint64_t stamp_s)
{
	work_add(&top->retired, kernel->work);
	top->retired_s = stamp_s;
	kernel->work = (struct kernel_totals){0};
	kernel->since_s = 0;
}

/* The contenders must be sorted. */
static void choose(struct ranking *ranking, uint64_t stamp_s)
{
	struct contender *holders[RANKING_MAX_TOP];
	size_t held = 0;
	for (struct contender *each = ranking->contenders; each; each = each->hh.next)
		if (each->kernel.since_s)
			holders[held++] = each;

	size_t vacant = ranking->places - held;
	for (struct contender *each = ranking->contenders; each; each = each->hh.next) {
		if (each->kernel.since_s || !each->pending.launches)
			continue;
		if (vacant) {
			vacant--;
		} else if (held && ranking->replacements >= 1 &&
			   weight_of(each) > MARGIN * weight_of(holders[held - 1])) {
			ranking->replacements--;
			retire(&ranking->top, &holders[--held]->kernel, stamp_s);
		} else {
			return;
		}
		each->kernel.since_s = ranking->stamp_s = stamp_s;
	}
}

void ranking_commit(struct ranking *ranking, uint64_t now_ns)
{
	pass_time(ranking, now_ns);
	HASH_SORT(ranking->contenders, heaviest_first);
	choose(ranking, MAX(now_ns / SECOND_NS, ranking->stamp_s + 1));

	struct top *top = &ranking->top;
	top->count = 0;
	work_add(&top->other, ranking->unranked);
	for (struct contender *each = ranking->contenders; each; each = each->hh.next) {
		each->recent_ns = weight_of(each);
		work_add(each->kernel.since_s ? &each->kernel.work : &top->other, each->pending);
		if (each->kernel.since_s)
			top->kernels[top->count++] = each->kernel;
	}
	ranking_discard(ranking);
}

void ranking_discard(struct ranking *ranking)
{
	ranking->unranked = (struct kernel_totals){0};
	for (struct contender *each = ranking->contenders; each; each = each->hh.next)
		each->pending = (struct kernel_totals){0};
}

void ranking_release(struct ranking *ranking)
{
	HASH_RELEASE(ranking->contenders, free);
}
