/*
 * A block is added in three passes: find each row's subtotal, add the durations, and add the
 * starts.
 *
 * The starts take longer to decode than all else, and a subtotal keeps only their extent. So they
 * are left alone if the whole block lies within the extent of each subtotal that it adds to.
 *
 * The spread is kept as the exact sum of squares, and becomes a double when it is handed out.
 */
#include "daemon/query/scan/subtotals.h"

#include <errno.h>
#include <sys/param.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"

#define FIRST_TABLE_SIZE 1024
/* A histogram gets this many buckets on either side of a new duration. */
#define SPARE_BUCKETS 4

__extension__ typedef unsigned __int128 wide_sum;

/* This is what each record changes, apart from the rest so that it takes one cache line. */
struct sums {
	/* This is at most the square of total_ns, so it cannot overflow. */
	wide_sum squares;
	uint64_t count;
	uint64_t total_ns;
	/* The histogram has room for all durations from min_ns to max_ns. */
	uint64_t min_ns;
	uint64_t max_ns;
	struct histogram histogram;
};

#define SUMS_EMPTY ((struct sums){.min_ns = UINT64_MAX})

struct subtotal {
	struct subtotal_key key;
	struct extent extent;
	/*
	 * This is NULL for most subtotals. It has the self times, bytes and metrics, and the sums
	 * that were moved away before their total would overflow. The histogram is never moved.
	 */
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

/* The statistics borrow the histogram. There must be a record. */
static struct stats stats_of(const struct sums *sums)
{
	/* The squares are first taken around the mean's whole part, which loses no digit. */
	uint64_t whole_ns = sums->total_ns / sums->count;
	uint64_t remainder_ns = sums->total_ns % sums->count;
	wide_sum around_whole =
		sums->squares - whole_ns * ((wide_sum)sums->total_ns + remainder_ns);
	double fraction_ns = (double)remainder_ns / (double)sums->count;
	return (struct stats){
		.count = sums->count,
		.total_ns = sums->total_ns,
		.min_ns = sums->min_ns,
		.max_ns = sums->max_ns,
		.mean_ns = (double)whole_ns + fraction_ns,
		.m2 = (double)around_whole - fraction_ns * (double)remainder_ns,
		.histogram = sums->histogram,
	};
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

static int move_to_rest(struct subtotals *subtotals, struct sums *sums)
{
	struct subtotal *item = &subtotals->items[sums - subtotals->sums];
	struct stats stats = stats_of(sums);
	stats.histogram = (struct histogram){0};
	sums->squares = sums->count = sums->total_ns = 0;
	return make_rest(subtotals, item) ?: stats_merge(&item->rest->stats, &stats);
}

/* Prepares for a duration that is the shortest or longest so far, or too long for the total. */
static int make_room(struct subtotals *subtotals, struct sums *sums, uint64_t duration_ns)
{
	if (subtotals->bytes >= SUBTOTALS_MAX_BYTES)
		return -ENOSPC;
	if (sums->total_ns + duration_ns < duration_ns && move_to_rest(subtotals, sums) < 0)
		return -ENOMEM;
	sums->min_ns = MIN(sums->min_ns, duration_ns);
	sums->max_ns = MAX(sums->max_ns, duration_ns);
	unsigned bucket = histogram_bucket(duration_ns);
	size_t old_length = sums->histogram.length;
	if (bucket - sums->histogram.first < old_length)
		return 0;
	int rc = histogram_widen(&sums->histogram, bucket - MIN(bucket, SPARE_BUCKETS),
				 bucket + 1 + SPARE_BUCKETS);
	subtotals->bytes += (sums->histogram.length - old_length) * sizeof(uint64_t);
	return rc;
}

/*
 * Adds the rows from *row up to `end`, until one needs make_room. Some processors make each load
 * wait for the addresses of all stores before it, so a bucket is counted one record late.
 */
static __attribute__((noinline)) size_t add_usual_durations(struct sums *all_sums,
							    const uint32_t *of_row,
							    const uint64_t *durations_ns,
							    size_t row, size_t end)
{
	uint64_t ignored = 0;
	uint64_t *late_count = &ignored;
	for (; row < end; row++) {
		if (!of_row[row])
			continue;
		struct sums *sums = &all_sums[of_row[row] - 1];
		uint64_t duration_ns = durations_ns[row];
		uint64_t total_ns;
		if (duration_ns < sums->min_ns || duration_ns > sums->max_ns ||
		    __builtin_add_overflow(sums->total_ns, duration_ns, &total_ns))
			break;
		uint64_t *count = sums->histogram.counts +
				  (histogram_bucket(duration_ns) - sums->histogram.first);
		sums->count++;
		sums->total_ns = total_ns;
		sums->squares += (wide_sum)duration_ns * duration_ns;
		++*late_count;
		late_count = count;
	}
	++*late_count;
	return row;
}

/* Adds the rows from *row up to `end`, and moves *row past those that it has added. */
static int add_durations(struct subtotals *subtotals, const uint64_t *durations_ns, size_t *row,
			 size_t end)
{
	for (;;) {
		*row = add_usual_durations(subtotals->sums, subtotals->of_row, durations_ns, *row,
					   end);
		if (*row == end)
			return 0;
		int rc = make_room(subtotals, &subtotals->sums[subtotals->of_row[*row] - 1],
				   durations_ns[*row]);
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

/* Returns the table's entry that has the key, or else the empty one where it belongs. */
static uint32_t *entry_of(const struct subtotals *subtotals, const struct subtotal_key *key)
{
	for (size_t place = XXH3_64bits(key, sizeof(*key));; place++) {
		uint32_t *entry = &subtotals->table[place & (subtotals->table_size - 1)];
		if (!*entry || memcmp(&subtotals->items[*entry - 1].key, key, sizeof(*key)) == 0)
			return entry;
	}
}

/* Makes room for one more subtotal. */
static int reserve(struct subtotals *subtotals)
{
	size_t count = subtotals->count;
	if (ARRAY_RESERVE(subtotals->items, subtotals->item_capacity, count + 1) < 0 ||
	    ARRAY_RESERVE(subtotals->sums, subtotals->sums_capacity, count + 1) < 0)
		return -ENOMEM;
	if (2 * count < subtotals->table_size)
		return 0;
	size_t size = MAX(4 * subtotals->table_size, FIRST_TABLE_SIZE);
	uint32_t *table = calloc(size, sizeof(*table));
	if (!table)
		return -ENOMEM;
	free(subtotals->table);
	subtotals->table = table;
	subtotals->table_size = size;
	for (size_t i = 0; i < count; i++)
		*entry_of(subtotals, &subtotals->items[i].key) = (uint32_t)i + 1;
	return 0;
}

/* Returns the index plus 1 of the key's subtotal, which may be new, or 0 if memory ran out. */
static uint32_t look_up(struct subtotals *subtotals, const struct subtotal_key *key)
{
	if (reserve(subtotals) < 0)
		return 0;
	uint32_t *entry = entry_of(subtotals, key);
	if (!*entry) {
		subtotals->items[subtotals->count] = (struct subtotal){*key, EXTENT_EMPTY, NULL};
		subtotals->sums[subtotals->count] = SUMS_EMPTY;
		subtotals->bytes +=
			sizeof(struct subtotal) + sizeof(struct sums) + 8 * sizeof(*entry);
		*entry = (uint32_t)++subtotals->count;
	}
	return *entry;
}

static inline bool places_equal(const struct record_place *a, const struct record_place *b)
{
	return a->source == b->source && a->device == b->device && a->stream == b->stream &&
	       a->graph == b->graph && a->minute_ns == b->minute_ns;
}

/* The rows of one block, while their subtotals are being found. */
struct sorting {
	struct subtotals *subtotals;
	const struct block *block;
	struct record_place place;
	/* All subtotals that were found have records that start before and after this window. */
	struct window surrounded;
};

/* Finds the subtotal of an entry of the dictionary, at the sorting's place. */
static inline __attribute__((always_inline)) int find(struct sorting *sorting, size_t shape_index)
{
	struct subtotals *subtotals = sorting->subtotals;
	const struct block_shape *entry = &sorting->block->shapes[shape_index];
	int64_t name = sorting->block->names[entry->name].id;
	const struct shape *shape = subtotals->split.shape ? &entry->shape : &shape_none;
	/* A job repeats its kernels in the same order, so the next subtotal is a good guess. */
	size_t found = subtotals->last_found + 1;
	const struct subtotal_key *guess =
		found <= subtotals->count ? &subtotals->items[found - 1].key : NULL;
	if (!guess || guess->name != name || memcmp(&guess->shape, shape, sizeof(*shape)) != 0 ||
	    !places_equal(&guess->place, &sorting->place))
		found = look_up(subtotals, &(struct subtotal_key){name, *shape, 0, sorting->place});
	if (!found)
		return -ENOMEM;
	subtotals->last_found = found;
	subtotals->of_shape[shape_index] = (uint32_t)found;
	const struct extent *extent = &subtotals->items[found - 1].extent;
	sorting->surrounded = window_overlap(sorting->surrounded,
					     (struct window){extent->first_ns, extent->last_ns});
	return 0;
}

/* This will do if all rows count, and are at the same place. */
static int sort_by_shape(struct sorting *sorting)
{
	const struct block *block = sorting->block;
	for (size_t i = 0; i < block->shape_count; i++)
		if (find(sorting, i) < 0)
			return -ENOMEM;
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
		if ((!last ||
		     !places_equal(&subtotals->items[last - 1].key.place, &sorting->place)) &&
		    find(sorting, shape) < 0)
			return -ENOMEM;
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
		histogram_release(&subtotals->sums[i].histogram);
		if (subtotals->items[i].rest)
			rollup_release(subtotals->items[i].rest);
		free(subtotals->items[i].rest);
	}
	if (subtotals->table)
		memset(subtotals->table, 0, subtotals->table_size * sizeof(*subtotals->table));
	subtotals->count = subtotals->bytes = subtotals->last_found = 0;
}

int subtotals_drain(struct subtotals *subtotals, subtotal_visitor *visit, void *context)
{
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < subtotals->count; i++) {
		struct subtotal *item = &subtotals->items[i];
		if (subtotals->sums[i].count == 0)
			continue;
		struct rollup rollup = {stats_of(&subtotals->sums[i]), item->extent};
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
