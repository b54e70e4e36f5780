/* Sorts the groups of both runs by a key, and merges and compares those with equal keys. */
#include "tools/kprofctl/analysis/diff/breakdown.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Says which change a kernel of one side belongs to. */
struct named_change {
	enum side side;
	const char *name;
	const struct change *change;
};

struct member {
	const struct group *group;
	enum side side;
	const struct change *kernel;
};

static int compare_names(const void *left, const void *right)
{
	const struct named_change *a = left;
	const struct named_change *b = right;
	return a->side != b->side ? (int)a->side - (int)b->side : strcmp(a->name, b->name);
}

/* Returns a new sorted array, or NULL if memory runs out. */
static struct named_change *index_names(const struct comparison *comparison, size_t *count)
{
	size_t most = 1;
	for (size_t i = 0; i < comparison->count; i++)
		for (int side = 0; side < SIDE_COUNT; side++)
			most += comparison->changes[i].pair->halves[side].name_count;
	struct named_change *index = calloc(most, sizeof(*index));
	if (!index)
		return NULL;
	*count = 0;
	for (size_t i = 0; i < comparison->count; i++) {
		const struct change *change = &comparison->changes[i];
		for (int side = 0; side < SIDE_COUNT; side++) {
			const struct half *half = &change->pair->halves[side];
			for (size_t j = 0; j < half->name_count; j++)
				index[(*count)++] =
					(struct named_change){side, half->names[j], change};
		}
	}
	qsort(index, *count, sizeof(*index), compare_names);
	return index;
}

static int compare_numbers(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static int compare_dimensions(const uint32_t *a, size_t a_count, const uint32_t *b, size_t b_count)
{
	int order = compare_numbers(a_count, b_count);
	for (size_t i = 0; order == 0 && i < a_count; i++)
		order = compare_numbers(a[i], b[i]);
	return order;
}

static int compare_shapes(const Kprof__Shape *a, const Kprof__Shape *b, enum breakdown_key key)
{
	static const Kprof__Shape unknown = KPROF__SHAPE__INIT;
	a = a ? a : &unknown;
	b = b ? b : &unknown;
	int order = key == BREAKDOWN_SHAPE
			    ? compare_dimensions(a->grid, a->n_grid, b->grid, b->n_grid)
			    : compare_numbers(a->registers, b->registers);
	return order ? order : compare_dimensions(a->block, a->n_block, b->block, b->n_block);
}

static int compare_members(const void *left, const void *right, void *context)
{
	const struct member *a = left;
	const struct member *b = right;
	const Kprof__Group *a_keys = a->group->message;
	const Kprof__Group *b_keys = b->group->message;
	enum breakdown_key key = *(const enum breakdown_key *)context;
	if (key == BREAKDOWN_CLASS)
		return strcmp(a_keys->kernel->class_name, b_keys->kernel->class_name);
	if (key == BREAKDOWN_USER)
		return compare_numbers(a_keys->uid, b_keys->uid);
	if (key == BREAKDOWN_RANGE && a_keys->range && b_keys->range)
		return strcmp(a_keys->range, b_keys->range);
	if (key == BREAKDOWN_RANGE)
		return compare_numbers(!a_keys->range, !b_keys->range);
	if (a->kernel != b->kernel)
		return a->kernel < b->kernel ? -1 : 1;
	return compare_shapes(a_keys->shape, b_keys->shape, key);
}

static int make_part(struct part *part, const struct member *members, size_t count,
		     double threshold_percent)
{
	part->keys = members->group->message;
	part->kernel = members->kernel;
	double scaled_calls = 0;
	double scaled_ns = 0;
	for (const struct member *member = members; member < members + count; member++) {
		const struct stats *stats = &member->group->stats;
		struct half *half = &part->pair.halves[member->side];
		half->kernel = member->group->message->kernel;
		if (stats_merge(&half->stats, stats) < 0)
			return -ENOMEM;
		if (member->side == SIDE_NEW) {
			scaled_calls += (double)stats->count / member->kernel->scale;
			scaled_ns += (double)stats->total_ns / member->kernel->scale;
		}
	}
	const struct stats *base = &part->pair.halves[SIDE_BASE].stats;
	const struct stats *new = &part->pair.halves[SIDE_NEW].stats;
	part->pair.match = base->count && new->count ? MATCH_NAME : MATCH_NONE;
	double scale = new->count ? (double)new->count / scaled_calls : 1;
	part->change = change_measure(&part->pair, scale, threshold_percent / 100);
	/* Where some of its kernels are not scaled, time and calls shrink by different factors. */
	part->change.change_ns = scaled_ns - (double)base->total_ns;
	part->change.from_calls_ns = part->change.change_ns - part->change.from_speed_ns;
	return 0;
}

static int find_members(const struct comparison *comparison, const struct groups groups[SIDE_COUNT],
			struct member *members, size_t *count)
{
	size_t name_count;
	struct named_change *index = index_names(comparison, &name_count);
	if (!index)
		return -ENOMEM;
	for (int side = 0; side < SIDE_COUNT; side++) {
		for (size_t i = 0; i < groups[side].count; i++) {
			const struct group *group = &groups[side].items[i];
			if (!group->message->kernel)
				continue;
			struct named_change wanted = {side, group->message->kernel->name, NULL};
			const struct named_change *found =
				bsearch(&wanted, index, name_count, sizeof(*index), compare_names);
			/* A live job may have called a kernel for the first time since then. */
			if (found)
				members[(*count)++] = (struct member){group, side, found->change};
		}
	}
	free(index);
	return 0;
}

int breakdown_make(const struct comparison *comparison, const struct groups groups[SIDE_COUNT],
		   enum breakdown_key key, struct breakdown *breakdown)
{
	size_t most = groups[SIDE_BASE].count + groups[SIDE_NEW].count + 1;
	struct member *members = calloc(most, sizeof(*members));
	*breakdown = (struct breakdown){.parts = calloc(most, sizeof(*breakdown->parts))};
	size_t count = 0;
	int rc = members && breakdown->parts ? find_members(comparison, groups, members, &count)
					     : -ENOMEM;
	if (rc == 0)
		qsort_r(members, count, sizeof(*members), compare_members, &key);
	for (size_t first = 0, end = 0; rc == 0 && first < count; first = end) {
		while (end < count && compare_members(&members[first], &members[end], &key) == 0)
			end++;
		rc = make_part(&breakdown->parts[breakdown->count++], &members[first], end - first,
			       comparison->threshold_percent);
	}
	free(members);
	return rc;
}

size_t breakdown_kernel_parts(const struct breakdown *breakdown, size_t first)
{
	const struct part *parts = breakdown->parts;
	size_t end = first;
	while (end < breakdown->count && parts[end].kernel == parts[first].kernel)
		end++;
	return end - first;
}

void breakdown_release(struct breakdown *breakdown)
{
	for (size_t i = 0; i < breakdown->count; i++)
		for (int side = 0; side < SIDE_COUNT; side++)
			stats_release(&breakdown->parts[i].pair.halves[side].stats);
	free(breakdown->parts);
	*breakdown = (struct breakdown){0};
}
