/*
 * A block is added in three passes: find each row's subtotal, add the durations, and add the
 * starts.
 *
 * The starts take longer to decode than all else, and a subtotal keeps only their extent. So they
 * are left alone if the whole block lies within the extent of each subtotal that it adds to.
 */
#include "daemon/query/scan/subtotals.h"

#include <errno.h>
#include <sys/param.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"

#define FIRST_TABLE_SIZE 1024
#define HASH_SPREAD UINT64_C(0x9e3779b97f4a7c15)
/* The subtotals of this many entries of a dictionary are fetched from memory side by side. */
#define BATCH 64

struct subtotal {
	struct subtotal_key key;
	struct extent extent;
	/* This has the self times, bytes and metrics, and sums that were full. It may be NULL. */
	struct rollup *rest;
};

unsigned subtotals_needed_parts(struct split split)
{
	return COLUMN_BIT(COLUMN_SHAPE) | COLUMN_BIT(COLUMN_DURATION) | COLUMN_BIT(COLUMN_SELF) |
	       COLUMN_BIT(COLUMN_BYTES) | CODEC_METRICS | (split.shape ? CODEC_SHAPE_FIELDS : 0) |
	       (split.device ? COLUMN_BIT(COLUMN_DEVICE) : 0) |
	       (split.stream ? COLUMN_BIT(COLUMN_STREAM) : 0) |
	       (split.graph ? COLUMN_BIT(COLUMN_GRAPH) : 0) | (split.minute ? CODEC_TIMES : 0);
}

static int make_rest(struct subtotals *subtotals, struct subtotal *item)
{
	if (item->rest)
		return 0;
	item->rest = malloc(sizeof(*item->rest));
	if (!item->rest)
		return -ENOMEM;
	*item->rest = ROLLUP_EMPTY;
	subtotals->bytes += sizeof(*item->rest);
	return 0;
}

static int move_to_rest(struct subtotals *subtotals, size_t index)
{
	struct subtotal *item = &subtotals->items[index];
	if (make_rest(subtotals, item) < 0)
		return -ENOMEM;
	struct stats *stats = &item->rest->stats;
	size_t old_length = stats->histogram.length;
	int rc = sums_move(&subtotals->sums[index], stats);
	subtotals->bytes += (stats->histogram.length - old_length) * sizeof(uint64_t);
	return rc;
}

/* Prepares a subtotal for a duration at which sums_add_rows has stopped. */
static int make_room(struct subtotals *subtotals, size_t index, uint64_t duration_ns)
{
	if (subtotals->bytes >= SUBTOTALS_MAX_BYTES)
		return -ENOSPC;
	struct sums *sums = &subtotals->sums[index];
	if (sums_would_overflow(sums, duration_ns) && move_to_rest(subtotals, index) < 0)
		return -ENOMEM;
	size_t old_count = sums->bucket_count;
	int rc = sums_widen(sums, duration_ns);
	subtotals->bytes += (sums->bucket_count - old_count) * sizeof(*sums->buckets);
	return rc;
}

/* Adds the rows from *row up to `end`, and moves *row past those that it has added. */
static int add_durations(struct subtotals *subtotals, const uint64_t *durations_ns, size_t *row,
			 size_t end)
{
	for (;;) {
		*row = sums_add_rows(subtotals->sums, subtotals->of_row, durations_ns, *row, end);
		if (*row == end)
			return 0;
		int rc = make_room(subtotals, subtotals->of_row[*row] - 1, durations_ns[*row]);
		if (rc < 0)
			return rc;
	}
}

static int add_extras(struct subtotals *subtotals, const struct records *records, size_t row)
{
	struct subtotal *item = &subtotals->items[subtotals->of_row[row] - 1];
	int rc = make_rest(subtotals, item);
	if (rc < 0)
		return rc;
	const struct stats *stats = &item->rest->stats;
	size_t first_new = stats->metric_count;
	rc = rollup_add_extras(item->rest, records, row);
	for (size_t i = first_new; i < stats->metric_count; i++)
		subtotals->bytes += 2 * sizeof(struct metric_sum) + strlen(stats->metrics[i].name);
	return rc;
}

/* Adds the rows from *row on, and moves *row past those that it has added. */
static int add_rows(struct subtotals *subtotals, const struct records *records, size_t *row)
{
	const uint64_t *durations_ns = records->columns[COLUMN_DURATION];
	int rc = 0;
	for (size_t i = *row; rc == 0 && rollup_may_have_extras(records) && i < records->count;
	     i++) {
		if (!subtotals->of_row[i] || !rollup_has_extras(records, i))
			continue;
		if (subtotals->bytes >= SUBTOTALS_MAX_BYTES)
			return -ENOSPC;
		rc = add_durations(subtotals, durations_ns, row, i + 1)
			     ?: add_extras(subtotals, records, i);
	}
	return rc < 0 ? rc : add_durations(subtotals, durations_ns, row, records->count);
}

static void add_extents(struct subtotals *subtotals, const struct records *records, size_t first,
			size_t end)
{
	for (size_t row = first; row < end; row++)
		if (subtotals->of_row[row])
			extent_merge(&subtotals->items[subtotals->of_row[row] - 1].extent,
				     extent_of_row(records, row));
}

static inline bool places_equal(const struct record_place *a, const struct record_place *b)
{
	return a->source == b->source && a->device == b->device && a->stream == b->stream &&
	       a->graph == b->graph && a->minute_ns == b->minute_ns;
}

static uint64_t hash_of_place(const struct record_place *place)
{
	return XXH3_64bits(place, sizeof(*place));
}

/* The shape's last field goes into the seed, since xxHash takes twice as long past 32 bytes. */
static inline uint64_t hash_of(int64_t name, const struct shape *shape, uint64_t of_place)
{
	uint64_t seed =
		((uint64_t)name << 32 ^ shape->static_shared_bytes) * HASH_SPREAD + of_place;
	return XXH3_64bits_withSeed(shape, offsetof(struct shape, static_shared_bytes), seed);
}

/* Makes room for this many more subtotals. */
static int reserve(struct subtotals *subtotals, size_t more)
{
	size_t needed = subtotals->count + more;
	if (ARRAY_RESERVE(subtotals->items, subtotals->item_capacity, needed) < 0 ||
	    ARRAY_RESERVE(subtotals->sums, subtotals->sums_capacity, needed) < 0)
		return -ENOMEM;
	if (4 * needed <= subtotals->table_size)
		return 0;
	size_t size = MAX(2 * subtotals->table_size, FIRST_TABLE_SIZE);
	uint32_t *table = calloc(size, sizeof(*table));
	if (!table)
		return -ENOMEM;
	free(subtotals->table);
	subtotals->table = table;
	subtotals->table_size = size;
	for (size_t i = 0; i < subtotals->count; i++) {
		const struct subtotal_key *key = &subtotals->items[i].key;
		uint64_t hash = hash_of(key->name, &key->shape, hash_of_place(&key->place));
		while (table[hash & (size - 1)])
			hash++;
		table[hash & (size - 1)] = (uint32_t)i + 1;
	}
	return 0;
}

/* The rows of one block, while their subtotals are being found. */
struct sorting {
	struct subtotals *subtotals;
	const struct block *block;
	struct record_place place;
	/* All subtotals that were found have records that start before and after this window. */
	struct window surrounded;
};

static inline int64_t name_at(const struct sorting *sorting, size_t entry)
{
	return sorting->block->names[sorting->block->shapes[entry].name].id;
}

static inline const struct shape *shape_at(const struct sorting *sorting, size_t entry)
{
	return sorting->subtotals->split.shape ? &sorting->block->shapes[entry].shape : &shape_none;
}

/* Gives an entry of the dictionary the subtotal with this index plus 1, if that has its key. */
static inline __attribute__((always_inline)) bool offer(struct sorting *sorting, size_t entry,
							uint32_t number)
{
	const struct subtotal *item = &sorting->subtotals->items[number - 1];
	if (item->key.name != name_at(sorting, entry) ||
	    memcmp(&item->key.shape, shape_at(sorting, entry), sizeof(struct shape)) != 0 ||
	    !places_equal(&item->key.place, &sorting->place))
		return false;
	sorting->subtotals->of_shape[entry] = number;
	sorting->surrounded = window_overlap(
		sorting->surrounded, (struct window){item->extent.first_ns, item->extent.last_ns});
	return true;
}

/* Finds or makes the subtotal of an entry of the dictionary. There must be room for a new one. */
static void find(struct sorting *sorting, size_t entry, uint64_t hash)
{
	struct subtotals *subtotals = sorting->subtotals;
	uint32_t *number;
	do {
		number = &subtotals->table[hash++ & (subtotals->table_size - 1)];
		if (*number)
			continue;
		struct subtotal_key key = {name_at(sorting, entry), *shape_at(sorting, entry),
					   sorting->place};
		subtotals->items[subtotals->count] = (struct subtotal){key, EXTENT_EMPTY, NULL};
		subtotals->sums[subtotals->count] = SUMS_EMPTY;
		subtotals->bytes +=
			sizeof(struct subtotal) + sizeof(struct sums) + 8 * sizeof(*number);
		*number = (uint32_t)++subtotals->count;
	} while (!offer(sorting, entry, *number));
}

/* GCC would drop a call of a function that does nothing but prefetch. */
static inline __attribute__((always_inline)) void fetch(const struct subtotals *subtotals,
							uint64_t hash)
{
	uint32_t found = subtotals->table[hash & (subtotals->table_size - 1)];
	size_t index = found ? found - 1 : 0;
	__builtin_prefetch(&subtotals->items[index].key);
	__builtin_prefetch(&subtotals->items[index].key.place.graph);
	__builtin_prefetch(&subtotals->items[index].extent.last_ns);
	__builtin_prefetch(&subtotals->sums[index]);
}

static int find_batch(struct sorting *sorting, size_t first, size_t count)
{
	if (reserve(sorting->subtotals, count) < 0)
		return -ENOMEM;
	uint64_t of_place = hash_of_place(&sorting->place);
	uint64_t hashes[BATCH];
	for (size_t i = 0; i < count; i++) {
		hashes[i] = hash_of(name_at(sorting, first + i), shape_at(sorting, first + i),
				    of_place);
		fetch(sorting->subtotals, hashes[i]);
	}
	for (size_t i = 0; i < count; i++)
		find(sorting, first + i, hashes[i]);
	return 0;
}

/* This will do if all rows count, and are at the same place. */
static int sort_by_shape(struct sorting *sorting)
{
	const struct block *block = sorting->block;
	for (size_t entry = 0; entry < block->shape_count;) {
		size_t count = MIN(block->shape_count - entry, BATCH);
		if (find_batch(sorting, entry, count) < 0)
			return -ENOMEM;
		entry += count;
		/* A job repeats its kernels in the same order, so the next subtotal is a good
		 * guess. */
		uint32_t guess = sorting->subtotals->of_shape[entry - 1];
		while (entry < block->shape_count && guess++ < sorting->subtotals->count &&
		       offer(sorting, entry, guess))
			entry++;
	}
	const uint64_t *shapes = block->records.columns[COLUMN_SHAPE];
	const uint32_t *of_shape = sorting->subtotals->of_shape;
	uint32_t *of_row = sorting->subtotals->of_row;
	for (size_t row = 0, count = block->records.count; row < count; row++)
		of_row[row] = of_shape[shapes[row]];
	return 0;
}

static inline void move_to_row(struct record_place *place, struct split split,
			       const struct records *records, size_t row)
{
	if (split.device)
		place->device = records_value(records, COLUMN_DEVICE, row);
	if (split.stream)
		place->stream = records_value(records, COLUMN_STREAM, row);
	if (split.graph)
		place->graph = records_value(records, COLUMN_GRAPH, row);
	if (split.minute)
		place->minute_ns = records->columns[COLUMN_START][row] / MINUTE_NS * MINUTE_NS;
}

/* A shape's next record nearly always belongs where its last one did. */
static int sort_by_row(struct sorting *sorting, const struct block_part *part, bool is_whole)
{
	struct subtotals *subtotals = sorting->subtotals;
	const struct records *records = &sorting->block->records;
	const uint64_t *starts_ns = records->columns[COLUMN_START];
	memset(subtotals->of_shape, 0, sorting->block->shape_count * sizeof(*subtotals->of_shape));
	for (size_t row = part->next_row; row < records->count; row++) {
		subtotals->of_row[row] = 0;
		if (!is_whole && !(window_holds(part->window, starts_ns[row]) &&
				   known_source_holds(part->source, starts_ns[row])))
			continue;
		move_to_row(&sorting->place, subtotals->split, records, row);
		size_t shape = records->columns[COLUMN_SHAPE][row];
		uint32_t last = subtotals->of_shape[shape];
		if (!last ||
		    !places_equal(&subtotals->items[last - 1].key.place, &sorting->place)) {
			if (reserve(subtotals, 1) < 0)
				return -ENOMEM;
			find(sorting, shape,
			     hash_of(name_at(sorting, shape), shape_at(sorting, shape),
				     hash_of_place(&sorting->place)));
		}
		subtotals->of_row[row] = subtotals->of_shape[shape];
	}
	return 0;
}

/* Sets of_row, and expects_starts to whether the block's starts can widen some subtotal's extent.
 */
static int sort_rows(struct subtotals *subtotals, const struct block *block,
		     const struct block_part *part, bool is_whole)
{
	struct split split = subtotals->split;
	struct sorting sorting = {subtotals,
				  block,
				  {split.source ? part->source : NULL, VALUE_UNKNOWN, VALUE_UNKNOWN,
				   VALUE_UNKNOWN, VALUE_UNKNOWN},
				  WINDOW_ALL};
	int rc = !is_whole || split.device || split.stream || split.graph || split.minute
			 ? sort_by_row(&sorting, part, is_whole)
			 : sort_by_shape(&sorting);
	/* No duration is above the union of their bits. */
	const uint64_t *durations_ns = block->records.columns[COLUMN_DURATION];
	struct window running = part->starts;
	running.until_ns = stats_sum(
		running.until_ns,
		durations_ns[0] | values_varying_bits(durations_ns, block->records.count));
	subtotals->expects_starts = !window_covers(sorting.surrounded, running);
	return rc;
}

static bool counts_whole(const struct block_part *part)
{
	for (size_t i = 0; i < part->source->window_count; i++)
		if (window_covers(window_overlap(part->source->windows[i], part->window),
				  part->starts))
			return true;
	return false;
}

static int decode(struct subtotals *subtotals, struct cursor encoded, unsigned wanted,
		  struct block *block)
{
	block_release(block);
	subtotals->codec.unwanted_columns = ~wanted;
	return codec_decode(&subtotals->codec, encoded, block);
}

int subtotals_add_block(struct subtotals *subtotals, struct cursor encoded, struct block_part *part)
{
	if (!subtotals->of_row) {
		subtotals->of_row = reallocarray(NULL, BLOCK_MAX_RECORDS, 2 * sizeof(uint32_t));
		if (!subtotals->of_row)
			return -ENOMEM;
		subtotals->of_shape = subtotals->of_row + BLOCK_MAX_RECORDS;
	}
	if (subtotals->bytes >= SUBTOTALS_MAX_BYTES)
		return -ENOSPC;
	bool is_whole = counts_whole(part);
	unsigned wanted = subtotals_needed_parts(subtotals->split);
	if (!is_whole || subtotals->expects_starts || subtotals->count == 0)
		wanted |= CODEC_TIMES;

	struct block block = {0};
	int rc = decode(subtotals, encoded, wanted, &block)
			 ?: sort_rows(subtotals, &block, part, is_whole);
	if (rc == 0 && subtotals->expects_starts && !block.records.columns[COLUMN_START])
		rc = decode(subtotals, encoded, (wanted | CODEC_TIMES) & ~CODEC_SHAPE_FIELDS,
			    &block);
	size_t first_row = part->next_row;
	if (rc == 0)
		rc = add_rows(subtotals, &block.records, &part->next_row);
	if (subtotals->expects_starts)
		add_extents(subtotals, &block.records, first_row, part->next_row);
	block_release(&block);
	return rc;
}

static void remove_all(struct subtotals *subtotals)
{
	for (size_t i = 0; i < subtotals->count; i++) {
		sums_release(&subtotals->sums[i]);
		if (subtotals->items[i].rest)
			rollup_release(subtotals->items[i].rest);
		free(subtotals->items[i].rest);
	}
	if (subtotals->table)
		memset(subtotals->table, 0, subtotals->table_size * sizeof(*subtotals->table));
	subtotals->count = subtotals->bytes = 0;
}

int subtotals_drain(struct subtotals *subtotals, subtotal_visitor *visit, void *context)
{
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < subtotals->count; i++) {
		struct subtotal *item = &subtotals->items[i];
		if (subtotals->sums[i].count == 0)
			continue;
		uint64_t counts[HISTOGRAM_BUCKETS];
		struct rollup rollup = {sums_to_stats(&subtotals->sums[i], counts), item->extent};
		if (item->rest)
			rc = rollup_merge(item->rest, &rollup);
		if (rc == 0)
			rc = visit(context, &item->key, item->rest ?: &rollup);
	}
	remove_all(subtotals);
	return rc;
}

void subtotals_release(struct subtotals *subtotals)
{
	remove_all(subtotals);
	free(subtotals->items);
	free(subtotals->sums);
	free(subtotals->table);
	free(subtotals->of_row);
	codec_release(&subtotals->codec);
	*subtotals = (struct subtotals){0};
}
