/*
 * Turns the records of blocks into the intervals in which a device was busy.
 *
 * Busy time is the length of a union, not a sum, since records on several streams overlap:
 *
 *     compute           ====    ======
 *     copy                ====
 *     communication                 ======
 *     compute or copy   ======  ======
 *     any               ======  ==========
 *
 * A record is added to one of the first three lists. Settling sorts those, and computes the other
 * two as unions. A union with an empty list is not stored: interval_set_of returns the other list.
 *
 * fold/busy_fold.c adds these lengths to the busy rollups. Queries use the same code on the blocks
 * that rollups cannot stand for.
 */
#include "daemon/store/busy/busy.h"

#include <sys/param.h>

uint8_t busy_measures_of(Kprof__Kind kind, enum kernel_class class)
{
	switch (kind_definitions[kind].busy) {
	case KIND_BUSY_KERNEL:
		return class == CLASS_COMMUNICATION ? 1U << BUSY_COMMUNICATION : 1U << BUSY_COMPUTE;
	case KIND_BUSY_COPY:
		return 1U << BUSY_COPY;
	case KIND_NOT_BUSY:
		break;
	}
	return 0;
}

/* One pass over a block, which keeps the end of the list of most records in registers. */
struct adding {
	struct interval_set *set;
	const struct block *block;
	/* This has the measure of each of the block's shapes. */
	const uint8_t *measures;
	struct interval_tail compute;
	struct window extent;
};

/* `devices` is NULL if all records are on the device. */
static inline __attribute__((always_inline)) int
add_rows(struct adding *shared, const uint64_t *devices, uint64_t device, struct window within)
{
	const struct records *records = &shared->block->records;
	const uint64_t *starts_ns = records->columns[COLUMN_START];
	const uint64_t *durations_ns = records->columns[COLUMN_DURATION];
	const uint64_t *shapes = records->columns[COLUMN_SHAPE];
	struct adding adding = *shared;
	int rc = 0;
	for (size_t row = 0, count = records->count; row < count; row++) {
		if (devices && devices[row] != device)
			continue;
		struct window ran = {starts_ns[row],
				     starts_ns[row] + MIN(durations_ns[row], BUSY_MAX_RECORD_NS)};
		adding.extent = window_hull(adding.extent, ran);
		ran = window_overlap(ran, within);
		unsigned bit = adding.measures[shapes[row]];
		if (__builtin_expect(bit == 1U << BUSY_COMPUTE, 1))
			interval_tail_add(&adding.compute, ran);
		else if (bit &&
			 (rc = intervals_add(&adding.set->sets[__builtin_ctz(bit)], ran)) < 0)
			break;
	}
	*shared = adding;
	return rc;
}

int interval_set_add(struct interval_set *set, const struct block *block, const uint8_t *measures,
		     uint64_t device, struct window within, struct window *extent)
{
	const struct records *records = &block->records;
	bool one_device = records_all_equal(records, COLUMN_DEVICE);
	if (!records->count || (one_device && records_value(records, COLUMN_DEVICE, 0) != device))
		return 0;
	uint8_t of_shape[BLOCK_MAX_RECORDS];
	for (size_t i = 0; i < block->shape_count; i++)
		of_shape[i] = measures[block->shapes[i].name];
	struct adding adding = {set, block, of_shape, .extent = extent ? *extent : WINDOW_NONE};
	int rc = intervals_open(&set->sets[BUSY_COMPUTE], records->count, &adding.compute);
	if (rc < 0)
		return rc;
	/* With constant arguments, the compiler leaves the needless checks out. */
	if (one_device && window_covers(within, WINDOW_ALL))
		rc = add_rows(&adding, NULL, device, (struct window){0, UINT64_MAX});
	else
		rc = add_rows(&adding, records->columns[COLUMN_DEVICE], device, within);
	intervals_close(&set->sets[BUSY_COMPUTE], adding.compute);
	set->unjoined = true;
	if (extent)
		*extent = adding.extent;
	return rc;
}

static const struct intervals *union_of(const struct intervals *a, const struct intervals *b,
					const struct intervals *both)
{
	if (!b->count)
		return a;
	return a->count ? both : b;
}

const struct intervals *interval_set_of(const struct interval_set *set, enum busy_measure measure)
{
	const struct intervals *sets = set->sets;
	const struct intervals *compute_or_copy =
		union_of(&sets[BUSY_COMPUTE], &sets[BUSY_COPY], &sets[BUSY_COMPUTE_OR_COPY]);
	if (measure == BUSY_ANY)
		return union_of(compute_or_copy, &sets[BUSY_COMMUNICATION], &sets[BUSY_ANY]);
	return measure == BUSY_COMPUTE_OR_COPY ? compute_or_copy : &sets[measure];
}

static int join(struct interval_set *set, enum busy_measure a, enum busy_measure b,
		enum busy_measure both)
{
	const struct intervals *first = interval_set_of(set, a);
	const struct intervals *second = interval_set_of(set, b);
	set->sets[both].count = 0;
	return first->count && second->count ? intervals_unite(first, second, &set->sets[both]) : 0;
}

int interval_set_settle(struct interval_set *set)
{
	if (!set->unjoined)
		return 0;
	int rc = 0;
	for (int measure = 0; rc == 0 && measure < BUSY_MEASURE_COUNT; measure++)
		rc = intervals_settle(&set->sets[measure]);
	if (rc == 0)
		rc = join(set, BUSY_COMPUTE, BUSY_COPY, BUSY_COMPUTE_OR_COPY);
	if (rc == 0)
		rc = join(set, BUSY_COMPUTE_OR_COPY, BUSY_COMMUNICATION, BUSY_ANY);
	set->unjoined = rc < 0;
	return rc;
}

int interval_set_forget(struct interval_set *set, uint64_t time_ns)
{
	int rc = interval_set_settle(set);
	for (int measure = 0; rc == 0 && measure < BUSY_MEASURE_COUNT; measure++)
		intervals_forget(&set->sets[measure], time_ns);
	return rc;
}

int interval_set_cut_out(struct interval_set *set, struct window window)
{
	set->sets[BUSY_ANY].count = set->sets[BUSY_COMPUTE_OR_COPY].count = 0;
	set->unjoined = true;
	int rc = 0;
	for (int measure = 0; rc == 0 && measure < BUSY_MEASURE_COUNT; measure++)
		rc = intervals_cut_out(&set->sets[measure], window);
	return rc;
}

void interval_set_release(struct interval_set *set)
{
	for (int measure = 0; measure < BUSY_MEASURE_COUNT; measure++)
		intervals_release(&set->sets[measure]);
}

bool device_walk_next(struct device_walk *walk, const struct block *block)
{
	if (walk->row == 0 && block->records.count &&
	    records_all_equal(&block->records, COLUMN_DEVICE)) {
		walk->device = records_value(&block->records, COLUMN_DEVICE, 0);
		walk->row = block->records.count;
		return true;
	}
	for (; walk->row < block->records.count; walk->row++) {
		uint64_t device = records_value(&block->records, COLUMN_DEVICE, walk->row);
		bool *seen = &walk->seen[MIN(device, LIMIT_DEVICES)];
		if (!*seen) {
			*seen = true;
			walk->device = device;
			walk->row++;
			return true;
		}
	}
	return false;
}

struct window busy_left_out(const struct block *block, uint64_t device)
{
	const struct records *records = &block->records;
	struct window left_out = WINDOW_NONE;
	if (records_all_below(records, COLUMN_DURATION, BUSY_MAX_RECORD_NS + 1, false))
		return left_out;
	for (size_t row = 0; row < records->count; row++) {
		if (records->columns[COLUMN_DURATION][row] <= BUSY_MAX_RECORD_NS ||
		    records_value(records, COLUMN_DEVICE, row) != device)
			continue;
		struct extent ran = extent_of_row(records, row);
		left_out = window_hull(
			left_out, (struct window){ran.first_ns + BUSY_MAX_RECORD_NS, ran.end_ns});
	}
	return left_out;
}
