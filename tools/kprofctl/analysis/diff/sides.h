/* Fetches everything that `diff` needs to know about its two runs. */
#pragma once

#include "tools/kprofctl/analysis/diff/pairing.h"

extern const char *const side_names[SIDE_COUNT];

/* Owns all of its groups. A zeroed one is empty. */
struct diff_sides {
	struct groups kernels[SIDE_COUNT];
	struct groups gpus[SIDE_COUNT];
	/* These are by kernel and shape. has_shapes says that they hold nearly all of the calls. */
	struct groups shapes[SIDE_COUNT];
	bool has_shapes;
	/* These are by kernel and the rows' key, and are fetched only for ranges and users. */
	struct groups by_key[SIDE_COUNT];
	/* The side names a job, and there are jobs of that name in several namespaces. */
	bool mixes_namespaces[SIDE_COUNT];
	/* Steps and copies are fetched only if both sides select all of their GPUs' work. */
	bool is_whole;
	struct stats copies[SIDE_COUNT];
	struct stats steps[SIDE_COUNT];
	/* The daemon is of a release that has no steps. */
	bool steps_refused;
};

/* Returns whether the filters select all the work of their GPUs, and not only some kernels. */
bool diff_side_is_whole(const struct filter_list *filters);

/*
 * Fetches both sides, for rows whose key is `by`. The caller releases *sides, also after a failure.
 * Returns an exit status, and prints any error.
 */
int diff_sides_fetch(const struct session *session, const struct filter_list filters[SIDE_COUNT],
		     enum group_key by, struct diff_sides *sides);

/* Returns the groups of both sides from which the rows whose key is `by` are made. */
const struct groups *diff_sides_groups(const struct diff_sides *sides, enum group_key by);

/* Returns whether either side has records of that kind, such as "range". */
bool diff_sides_have_kind(const struct diff_sides *sides, const char *kind);
void diff_sides_release(struct diff_sides *sides);
