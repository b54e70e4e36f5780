/*
 * Adds records to the rollups in memory, in three stages:
 *
 *     1. Each record goes to a tally, which has the sums of one name, device and minute.
 *     2. Each tally is merged into its rollup, whose histogram is widened to fit.
 *     3. Each record is counted in that histogram.
 *
 * The rollups of many names do not stay in the cache from one block to the next. This way the
 * processor can fetch many of them at once, and waits for none in the loops over records.
 */
#include "daemon/store/fold/held.h"

#include <errno.h>
#include <sys/param.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/util/vector.h"

/* A record looks for its tally among this many of its name, and otherwise begins another. */
#define TALLIES_SEARCHED 16
#define DEVICE_BITS 12
_Static_assert(LIMIT_DEVICES < 1U << DEVICE_BITS, "a device and its name fit one number");

static uint64_t key_of(int64_t name, int64_t device)
{
	return (uint64_t)name << DEVICE_BITS ^ (uint64_t)(device + 1);
}

static void held_minute_free(struct held_minute *minute)
{
	for (size_t i = 0; i < minute->count; i++) {
		rollup_release(&minute->rollups[i]->rollup);
		free(minute->rollups[i]);
	}
	free(minute->rollups);
	id_map_release(&minute->index, NULL);
	free(minute);
}

void held_release(struct held *held)
{
	HASH_RELEASE(held->minutes, held_minute_free);
	*held = (struct held){0};
}

/* Returns the minute, which is added if need be, or NULL if memory runs out. */
static struct held_minute *find_minute(struct held *held, struct held_minute_key key)
{
	struct held_minute *minute;
	HASH_FIND(hh, held->minutes, &key, sizeof(key), minute);
	if (minute)
		return minute;
	minute = calloc(1, sizeof(*minute));
	if (!minute)
		return NULL;
	minute->key = key;
	HASH_ADD(hh, held->minutes, key, sizeof(key), minute);
	if (HASH_ADDED(minute))
		return minute;
	free(minute);
	return NULL;
}

struct held_rollup *held_minute_find(struct held_minute *minute, struct block_name name,
				     int64_t device)
{
	struct held_rollup *rollup = id_map_find(&minute->index, key_of(name.id, device));
	if (rollup)
		return rollup;
	rollup = malloc(sizeof(*rollup));
	if (!rollup || ARRAY_RESERVE(minute->rollups, minute->capacity, minute->count + 1) < 0 ||
	    id_map_add(&minute->index, key_of(name.id, device), rollup) < 0) {
		free(rollup);
		return NULL;
	}
	*rollup = (struct held_rollup){.rollup = ROLLUP_EMPTY, .name = name, .device = device};
	return minute->rollups[minute->count++] = rollup;
}

/* The processor updates all numbers of one of these at once. */
typedef int64_t four_times __attribute__((vector_size(4 * sizeof(int64_t)), aligned(8)));
typedef uint64_t two_sums __attribute__((vector_size(2 * sizeof(uint64_t))));
typedef double two_reals __attribute__((vector_size(2 * sizeof(double))));

enum {
	LAST_START,
	LAST_END,
	LONGEST,
	MINUS_SHORTEST
};

struct tally {
	/* Each is the highest among the records. Valid times fit a signed number. */
	four_times highest_ns;
	/* These are the count and the total, which may wrap around. */
	two_sums sums;
	/* These add up the differences from the pivot, and their squares. */
	two_reals spread;
	/* It is one of the durations, which keeps the spread precise. */
	uint64_t pivot_ns;
	uint64_t first_ns;
	uint64_t minute_ns;
	int64_t device;
	uint32_t name;
	/* This is the index of the name's tally before this one. No tally has the index 0. */
	uint32_t earlier;
	struct held_rollup *rollup;
	/* These are those of the rollup's histogram, once that is wide enough for the block. */
	uint64_t *counts;
	unsigned first_bucket;
};

struct adding {
	struct held *held;
	struct store *store;
	int64_t source;
	int64_t block_id;
	const struct block *block;
	/* The first is one that no record fits. */
	struct tally *tallies;
	size_t count;
	size_t capacity;
	/* These give the indexes of tallies: the last one begun, and the last one used. */
	uint32_t *of_name;
	uint32_t *of_shape;
	/* A record's tally is of_key[keys[row]]. The keys are the shapes, or else own_keys. */
	struct tally **of_key;
	const uint64_t *keys;
	uint64_t *own_keys;
};

static bool fits(const struct tally *tally, uint64_t start_ns, int64_t device)
{
	return start_ns - tally->minute_ns < MINUTE_NS && tally->device == device;
}

/* Returns the index of the record's tally, which is begun if need be, or 0 if memory runs out. */
static uint32_t find_tally(struct adding *adding, size_t row, int64_t device)
{
	uint64_t *const *columns = adding->block->records.columns;
	uint64_t start_ns = columns[COLUMN_START][row];
	uint32_t name = adding->block->shapes[columns[COLUMN_SHAPE][row]].name;
	uint32_t index = adding->of_name[name];
	for (int i = 0; index && i < TALLIES_SEARCHED; i++, index = adding->tallies[index].earlier)
		if (fits(&adding->tallies[index], start_ns, device))
			return index;
	if (ARRAY_RESERVE(adding->tallies, adding->capacity, adding->count + 1) < 0)
		return 0;
	adding->tallies[adding->count] =
		(struct tally){.minute_ns = start_ns - start_ns % MINUTE_NS,
			       .device = device,
			       .highest_ns = {0, 0, 0, INT64_MIN},
			       .first_ns = start_ns,
			       .pivot_ns = columns[COLUMN_DURATION][row],
			       .name = name,
			       .earlier = adding->of_name[name]};
	return adding->of_name[name] = (uint32_t)adding->count++;
}

static inline __attribute__((always_inline)) void tally_add(struct tally *tally, uint64_t start_ns,
							    uint64_t duration_ns)
{
	four_times own_ns = {(int64_t)start_ns, (int64_t)(start_ns + duration_ns),
			     (int64_t)duration_ns, -(int64_t)duration_ns};
	four_times is_higher = own_ns > tally->highest_ns;
	tally->highest_ns = (own_ns & is_higher) | (tally->highest_ns & ~is_higher);
	tally->sums += (two_sums){1, duration_ns};
	double difference = (double)(int64_t)(duration_ns - tally->pivot_ns);
	tally->spread += (two_reals){difference, difference * difference};
	if (__builtin_expect(start_ns < tally->first_ns, 0))
		tally->first_ns = start_ns;
}

/* In a block of one minute and one device, the first record of each shape decides for all. */
static int find_tallies_of_shapes(struct adding *adding)
{
	const struct records *records = &adding->block->records;
	const uint64_t *shapes = adding->keys = records->columns[COLUMN_SHAPE];
	const int64_t device = (int64_t)records_value(records, COLUMN_DEVICE, 0);
	uint32_t *of_shape = adding->of_shape;
	size_t missing = adding->block->shape_count;
	for (size_t row = 0, count = records->count; missing && row < count; row++) {
		if (of_shape[shapes[row]])
			continue;
		missing--;
		if (!(of_shape[shapes[row]] = find_tally(adding, row, device)))
			return -ENOMEM;
	}
	adding->of_key = reallocarray(NULL, adding->block->shape_count, sizeof(struct tally *));
	for (size_t i = 0; adding->of_key && i < adding->block->shape_count; i++)
		adding->of_key[i] = &adding->tallies[of_shape[i]];
	return adding->of_key ? 0 : -ENOMEM;
}

static int find_tallies_of_rows(struct adding *adding)
{
	const struct records *records = &adding->block->records;
	const uint64_t *shapes = records->columns[COLUMN_SHAPE];
	const uint64_t *starts_ns = records->columns[COLUMN_START];
	uint32_t *of_shape = adding->of_shape;
	uint64_t *keys = reallocarray(NULL, records->count, sizeof(*keys));
	adding->keys = adding->own_keys = keys;
	for (size_t row = 0, count = records->count; keys && row < count; row++) {
		int64_t device = (int64_t)records_value(records, COLUMN_DEVICE, row);
		uint32_t index = of_shape[shapes[row]];
		if (!fits(&adding->tallies[index], starts_ns[row], device) &&
		    !(index = of_shape[shapes[row]] = find_tally(adding, row, device)))
			return -ENOMEM;
		keys[row] = index;
	}
	adding->of_key = keys ? reallocarray(NULL, adding->count, sizeof(struct tally *)) : NULL;
	for (size_t i = 0; adding->of_key && i < adding->count; i++)
		adding->of_key[i] = &adding->tallies[i];
	return adding->of_key ? 0 : -ENOMEM;
}

static VECTORIZED void tally_records(const struct adding *adding)
{
	const struct records *records = &adding->block->records;
	const uint64_t *starts_ns = records->columns[COLUMN_START];
	const uint64_t *durations_ns = records->columns[COLUMN_DURATION];
	const uint64_t *keys = adding->keys;
	struct tally *const *of_key = adding->of_key;
#pragma GCC unroll 2
	for (size_t row = 0, count = records->count; row < count; row++)
		tally_add(of_key[keys[row]], starts_ns[row], durations_ns[row]);
}

static struct held_rollup *find_rollup(struct adding *adding, struct held_minute *minute,
				       const struct tally *tally)
{
	struct block_name name = adding->block->names[tally->name];
	struct held_rollup *rollup = id_map_find(&minute->index, key_of(name.id, tally->device));
	if (rollup)
		return rollup;
	if (kind_family(name.kind) == FAMILY_RANGE)
		name.id = range_names_for_rollup(adding->store, adding->source, adding->block_id,
						 name.id);
	size_t before = minute->count;
	rollup = held_minute_find(minute, name, tally->device);
	adding->held->last_name = MAX(adding->held->last_name, name.id);
	adding->held->rollup_count += minute->count - before;
	return rollup;
}

static int find_rollups(struct adding *adding)
{
	struct held_minute *minute = NULL;
	for (struct tally *tally = adding->tallies + 1; tally < adding->tallies + adding->count;
	     tally++) {
		if (!minute || minute->key.start_ns != tally->minute_ns)
			minute = find_minute(
				adding->held,
				(struct held_minute_key){adding->source, tally->minute_ns});
		tally->rollup = minute ? find_rollup(adding, minute, tally) : NULL;
		if (!tally->rollup)
			return -ENOMEM;
		__builtin_prefetch(&tally->rollup->rollup.stats);
		__builtin_prefetch(&tally->rollup->rollup.stats.histogram);
		__builtin_prefetch(&tally->rollup->rollup.extent);
	}
	return 0;
}

/* A total that has wrapped around is far below what the spread says. */
static uint64_t total_ns_of(const struct tally *tally)
{
	double about_ns = (double)tally->pivot_ns * (double)tally->sums[0] + tally->spread[0];
	return about_ns - (double)tally->sums[1] > 0x1p63 ? UINT64_MAX : tally->sums[1];
}

static int merge_tally(struct held *held, const struct tally *tally)
{
	double shift_ns = tally->spread[0] / (double)tally->sums[0];
	struct rollup sums = {
		.stats = {.count = tally->sums[0],
			  .total_ns = total_ns_of(tally),
			  .min_ns = (uint64_t)-tally->highest_ns[MINUS_SHORTEST],
			  .max_ns = (uint64_t)tally->highest_ns[LONGEST],
			  .mean_ns = (double)tally->pivot_ns + shift_ns,
			  .m2 = MAX(0, tally->spread[1] - tally->spread[0] * shift_ns)},
		.extent = {tally->first_ns, (uint64_t)tally->highest_ns[LAST_START],
			   (uint64_t)tally->highest_ns[LAST_END]}};
	struct rollup *rollup = &tally->rollup->rollup;
	struct histogram *histogram = &rollup->stats.histogram;
	size_t length = histogram->length;
	unsigned first = histogram_bucket(sums.stats.min_ns);
	if (rollup_merge(rollup, &sums) < 0 ||
	    histogram_widen(histogram, first, histogram_bucket(sums.stats.max_ns) + 1) < 0)
		return -ENOMEM;
	held->bytes += (histogram->length - length) * sizeof(*histogram->counts);
	__builtin_prefetch(&histogram->counts[first - histogram->first]);
	return 0;
}

static inline uint64_t *count_of(const struct tally *tally, uint64_t duration_ns)
{
	return &tally->counts[histogram_bucket(duration_ns) - tally->first_bucket];
}

static VECTORIZED void count_in_histograms(const struct adding *adding)
{
	const uint64_t *durations_ns = adding->block->records.columns[COLUMN_DURATION];
	const uint64_t *keys = adding->keys;
	struct tally *const *of_key = adding->of_key;
	for (struct tally *tally = adding->tallies + 1; tally < adding->tallies + adding->count;
	     tally++) {
		tally->counts = tally->rollup->rollup.stats.histogram.counts;
		tally->first_bucket = tally->rollup->rollup.stats.histogram.first;
	}
	const size_t count = adding->block->records.count;
	size_t row = 0;
	/* On some processors a load waits until the addresses of all earlier stores are known. */
	for (; row + 8 <= count; row += 8) {
		uint64_t *ahead[8];
#pragma GCC unroll 8
		for (size_t i = 0; i < 8; i++)
			ahead[i] = count_of(of_key[keys[row + i]], durations_ns[row + i]);
#pragma GCC unroll 8
		for (size_t i = 0; i < 8; i++)
			++*ahead[i];
	}
	for (; row < count; row++)
		++*count_of(of_key[keys[row]], durations_ns[row]);
}

static int add_extras(const struct adding *adding)
{
	const struct records *records = &adding->block->records;
	for (size_t row = 0; row < records->count; row++) {
		if (!rollup_has_extras(records, row))
			continue;
		struct rollup *rollup = &adding->of_key[adding->keys[row]]->rollup->rollup;
		size_t known = rollup->stats.metric_count;
		if (rollup_add_extras(rollup, records, row) < 0)
			return -ENOMEM;
		for (; known < rollup->stats.metric_count; known++)
			adding->held->bytes += sizeof(struct metric_sum) +
					       strlen(rollup->stats.metrics[known].name);
	}
	return 0;
}

static int add_records(struct adding *adding, struct extent extent)
{
	adding->tallies[adding->count++] = (struct tally){.device = INT64_MIN};
	bool by_shape = extent.first_ns / MINUTE_NS == extent.last_ns / MINUTE_NS &&
			records_all_equal(&adding->block->records, COLUMN_DEVICE);
	if ((by_shape ? find_tallies_of_shapes(adding) : find_tallies_of_rows(adding)) < 0 ||
	    find_rollups(adding) < 0)
		return -ENOMEM;
	tally_records(adding);
	for (size_t i = 1; i < adding->count; i++)
		if (merge_tally(adding->held, &adding->tallies[i]) < 0)
			return -ENOMEM;
	count_in_histograms(adding);
	return rollup_may_have_extras(&adding->block->records) ? add_extras(adding) : 0;
}

void held_add_block(struct held *held, struct store *store, int64_t source, int64_t id,
		    const struct block *block, struct extent extent)
{
	struct adding adding = {
		.held = held,
		.store = store,
		.source = source,
		.block_id = id,
		.block = block,
		.tallies = reallocarray(NULL, block->name_count + 1, sizeof(struct tally)),
		.capacity = block->name_count + 1,
		.of_name = calloc(block->name_count, sizeof(uint32_t)),
		.of_shape = calloc(block->shape_count, sizeof(uint32_t)),
	};
	bool allocated = adding.tallies && adding.of_name && adding.of_shape;
	db_check(&store->db, allocated ? add_records(&adding, extent) : -ENOMEM);
	held->record_count += block->records.count;
	free(adding.tallies);
	free(adding.of_name);
	free(adding.of_shape);
	free(adding.of_key);
	free(adding.own_keys);
}
