/*
 * Pairs the kernels of two runs.
 *
 * Kernels are sorted into families, whose names differ only in a numeric suffix. Within a family,
 * equal names are paired first, and then names that differ only in spelling. If both sides still
 * have kernels left, the family was renumbered: it is paired by ascending number if the sides have
 * equally many, and otherwise merged into one pair. A hash at the end of a name is left out of its
 * neutral form. Hashes have no sequence, so several that have changed are merged too.
 */
#include "tools/kprofctl/analysis/diff/pairing.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/array.h"
#include "proto/util/hash.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/analysis/diff/name_forms.h"

/* A kernel of one side. */
struct member {
	const struct group *group;
	uint64_t id;
	enum side side;
	char *neutral;
	char *family;
	uint64_t number;
	bool had_hash;
	const struct member *partner;
};

static int describe(struct member *member, const struct group *group, enum side side)
{
	const Kprof__Kernel *kernel = group->message->kernel;
	if (!kernel)
		return -EBADMSG;
	struct buffer neutral = {0};
	struct buffer family = {0};
	*member = (struct member){.group = group, .id = kernel->id, .side = side};
	if (strcmp(kernel->kind, "kernel") == 0) {
		name_forms_neutral(&neutral, kernel->name);
		member->had_hash = name_forms_drop_hash(&neutral);
	} else {
		/* The name of a copy or a range means just what it says, within its category. */
		const char *category = kernel->category ? kernel->category : "";
		text_append_format(&neutral, " %s %" PRIx64 " %" PRIx64, kernel->kind, kernel->id,
				   (uint64_t)XXH3_64bits(category, strlen(category)));
	}
	member->number = name_forms_family(&family, text_finish(&neutral));
	text_finish(&family);
	member->neutral = (char *)neutral.data;
	member->family = (char *)family.data;
	return neutral.failed || family.failed ? -ENOMEM : 0;
}

static int compare_members(const void *left, const void *right)
{
	const struct member *a = left;
	const struct member *b = right;
	int difference = strcmp(a->family, b->family);
	if (difference == 0 && a->number != b->number)
		difference = a->number < b->number ? -1 : 1;
	if (difference == 0)
		difference = strcmp(a->neutral, b->neutral);
	if (difference == 0 && a->id != b->id)
		difference = a->id < b->id ? -1 : 1;
	return difference ? difference : (int)a->side - (int)b->side;
}

static void join(struct member *a, struct member *b)
{
	a->partner = b;
	b->partner = a;
}

/* Counts those without a partner on each side, and gives the last of each. */
static void find_single(struct member *members, size_t count, size_t singles[SIDE_COUNT],
			struct member *last[SIDE_COUNT])
{
	singles[SIDE_BASE] = singles[SIDE_NEW] = 0;
	for (size_t i = 0; i < count; i++) {
		if (!members[i].partner) {
			singles[members[i].side]++;
			last[members[i].side] = &members[i];
		}
	}
}

/* Among members of one neutral form: equal names, and then what is left if that is unambiguous. */
static void join_alike(struct member *members, size_t count)
{
	for (size_t i = 1; i < count; i++)
		if (members[i - 1].id == members[i].id && members[i - 1].side != members[i].side)
			join(&members[i - 1], &members[i]);
	size_t singles[SIDE_COUNT];
	struct member *last[SIDE_COUNT];
	find_single(members, count, singles, last);
	if (singles[SIDE_BASE] == 1 && singles[SIDE_NEW] == 1)
		join(last[SIDE_BASE], last[SIDE_NEW]);
}

/* Compilers number kernels as they come to them, so a renumbering keeps their sequence. */
static bool join_by_number(struct member *members, size_t count)
{
	size_t base_count = 0;
	for (size_t i = 0; i < count; i++)
		base_count += members[i].side == SIDE_BASE;
	if (base_count * 2 != count)
		return false;
	for (size_t base = 0, next = 0; base < count; base++) {
		if (members[base].side != SIDE_BASE)
			continue;
		while (next + 1 < count && members[next].side != SIDE_NEW)
			next++;
		join(&members[base], &members[next++]);
	}
	return true;
}

static int add_member(struct pair *pair, const struct member *member)
{
	struct half *half = &pair->halves[member->side];
	if (ARRAY_RESERVE(half->names, half->name_capacity, half->name_count + 1) < 0)
		return -ENOMEM;
	const Kprof__Kernel *kernel = member->group->message->kernel;
	half->kernel = half->kernel ? half->kernel : kernel;
	half->names[half->name_count++] = kernel->name;
	return stats_merge(&half->stats, &member->group->stats);
}

static int add_pair(struct pairs *pairs, const struct member *member)
{
	const struct member *partner = member->partner;
	struct pair *pair = &pairs->items[pairs->count++];
	int rc = add_member(pair, member);
	if (rc < 0 || !partner)
		return rc;
	if (member->id == partner->id)
		pair->match = MATCH_NAME;
	else if (strcmp(member->neutral, partner->neutral) == 0 && !member->had_hash &&
		 !partner->had_hash)
		pair->match = MATCH_SPELLING;
	else
		pair->match = MATCH_SUFFIX;
	return add_member(pair, partner);
}

static int add_merged_family(struct pairs *pairs, const struct member *members, size_t count)
{
	struct pair *pair = &pairs->items[pairs->count++];
	pair->match = MATCH_SUFFIX;
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < count; i++)
		rc = add_member(pair, &members[i]);
	return rc;
}

/* Returns whether one side has several members of this one neutral form, with hashes. */
static bool has_several_hashes(const struct member *members, size_t count)
{
	size_t hashes[SIDE_COUNT] = {0};
	for (size_t i = 0; i < count; i++)
		hashes[members[i].side] += members[i].had_hash;
	return hashes[SIDE_BASE] > 1 || hashes[SIDE_NEW] > 1;
}

static int pair_family(struct pairs *pairs, struct member *members, size_t count)
{
	size_t forms = 0;
	bool hashes_ambiguous = false;
	for (size_t first = 0, end = 0; first < count; first = end, forms++) {
		while (end < count && strcmp(members[first].neutral, members[end].neutral) == 0)
			end++;
		join_alike(&members[first], end - first);
		hashes_ambiguous |= has_several_hashes(&members[first], end - first);
	}

	/* Once a family is renumbered, an equal number within it proves nothing. */
	size_t singles[SIDE_COUNT];
	struct member *last[SIDE_COUNT];
	find_single(members, count, singles, last);
	bool renamed = singles[SIDE_BASE] > 0 && singles[SIDE_NEW] > 0;
	if (renamed && (hashes_ambiguous || (forms > 1 && !join_by_number(members, count))))
		return add_merged_family(pairs, members, count);

	int rc = 0;
	for (size_t i = 0; rc == 0 && i < count; i++)
		if (!members[i].partner || members[i].side == SIDE_BASE)
			rc = add_pair(pairs, &members[i]);
	return rc;
}

static int pair_families(struct pairs *pairs, struct member *members, size_t count)
{
	qsort(members, count, sizeof(*members), compare_members);
	int rc = 0;
	for (size_t first = 0, end = 0; rc == 0 && first < count; first = end) {
		while (end < count && strcmp(members[first].family, members[end].family) == 0)
			end++;
		rc = pair_family(pairs, &members[first], end - first);
	}
	return rc;
}

int pairs_find(const struct groups sides[SIDE_COUNT], struct pairs *pairs)
{
	size_t most = sides[SIDE_BASE].count + sides[SIDE_NEW].count;
	struct member *members = calloc(most + 1, sizeof(*members));
	*pairs = (struct pairs){.items = calloc(most + 1, sizeof(*pairs->items))};
	int rc = members && pairs->items ? 0 : -ENOMEM;
	size_t count = 0;
	for (int side = 0; side < SIDE_COUNT; side++)
		for (size_t i = 0; rc == 0 && i < sides[side].count; i++)
			rc = describe(&members[count++], &sides[side].items[i], side);
	if (rc == 0)
		rc = pair_families(pairs, members, count);
	for (size_t i = 0; i < count; i++) {
		free(members[i].neutral);
		free(members[i].family);
	}
	free(members);
	return rc;
}

void pairs_release(struct pairs *pairs)
{
	for (size_t i = 0; i < pairs->count; i++) {
		for (int side = 0; side < SIDE_COUNT; side++) {
			stats_release(&pairs->items[i].halves[side].stats);
			free(pairs->items[i].halves[side].names);
		}
	}
	free(pairs->items);
	*pairs = (struct pairs){0};
}
