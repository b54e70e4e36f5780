/*
 * Decides which kernels have series of their own: those that took the most time lately. Its memory
 * does not grow with the number of names. Only one thread may use a ranking.
 *
 * A kernel counts from when it entered the top, and its time before and after is in `other`. What
 * it had when it left goes to `retired`. So the three always add up to all that was committed.
 */
#pragma once

#include "daemon/names/kernel_class.h"
#include "daemon/names/short_name.h"
#include "daemon/store/write/observer.h"
#include "proto/model/stats.h"

#define RANKING_MAX_TOP 100

static inline void kernel_totals_add(struct kernel_totals *into, struct kernel_totals more)
{
	into->launches = stats_sum(into->launches, more.launches);
	into->ns = stats_sum(into->ns, more.ns);
}

struct top_kernel {
	uint64_t id;
	char short_name[SHORT_NAME_MAX_BYTES + 1];
	enum kernel_class class;
	/* The kernel entered the top at this Unix time. If it enters again, the time is later. */
	uint64_t since_s;
	struct kernel_totals totals;
};

struct top {
	size_t count;
	struct top_kernel kernels[RANKING_MAX_TOP];
	struct kernel_totals other;
	struct kernel_totals retired;
	/*
	 * `retired` last changed at this Unix time, which rises with each change. It starts as 0.
	 */
	uint64_t retired_s;
};

/* Initialise a ranking as {.places = N}, where N is at most RANKING_MAX_TOP. */
struct ranking {
	size_t places;
	struct candidate *candidates;
	/* These are the uncommitted launches of kernels that are not candidates. */
	struct kernel_totals unranked;
	uint64_t ranked_ns;
	uint64_t stamp_s;
	/* This many members of the top may be replaced now. */
	double replacements;
	struct top top;
};

/* Adds launches of a kernel. It cannot fail: if memory runs out, they count in `other`. */
void ranking_add(struct ranking *ranking, uint64_t id, const char *name, enum kernel_class class,
		 struct kernel_totals added);
/* Chooses the top anew, and puts what was added into ranking->top. */
void ranking_commit(struct ranking *ranking, uint64_t now_ns);
/* Forgets what was added since the last commit. */
void ranking_discard(struct ranking *ranking);
/* Returns how many kernels the ranking has in memory. */
size_t ranking_size(const struct ranking *ranking);
void ranking_release(struct ranking *ranking);
