/*
 * Reads the kernels, copies and memsets of a timeline, and not many more than it may hold.
 *
 * Blocks are read whole, in the order of their first starts, until one begins after the timeline.
 * The records past its end stay in the reader. So while one track is searched, each of its blocks
 * is read once, even if timelines overlap:
 *
 *     blocks     |------|------|------|------|------|
 *     held            |=====================|
 *     timeline        |----------------|
 */
#include <errno.h>
#include <sys/param.h>

#include "daemon/store/sqlite/rows.h"
#include "daemon/store/steps/load.h"
#include "proto/util/clock.h"
#include "proto/util/hash.h"

/* No GPU runs this many records at once, so those beyond it add nothing to its busy time. */
#define MAX_RUNNING_RECORDS 4096
/* Before a block is added, the reader holds at most this many records. */
#define MAX_HELD_RECORDS (MAX_RUNNING_RECORDS + FINDER_MAX_RECORDS + BLOCK_MAX_RECORDS)
/* One query lists the blocks that begin within about this time. */
#define LISTED_NS MINUTE_NS
#define WANTED_PARTS                                                               \
	(CODEC_TIMES | COLUMN_BIT(COLUMN_CORRELATION) | COLUMN_BIT(COLUMN_BYTES) | \
	 COLUMN_BIT(COLUMN_GRAPH))

struct listed_name {
	int64_t id;
	uint32_t label;
	UT_hash_handle hh;
};

struct loader {
	struct store *store;
	struct gpu_reader *reader;
	const struct step_track *track;
	struct timeline *timeline;
	/* The next three fields are those of the records that were held at the last `measure`. */
	/* This many records began before the finder's time. */
	size_t running;
	/* This is the earliest start from the finder's time on, or UINT64_MAX. */
	uint64_t first_ns;
	/* There are too many records for the timeline to reach past this time. */
	uint64_t full_ns;
	/* The timeline needs no record from this time on. */
	uint64_t until_ns;
};

void gpu_reader_forget(struct gpu_reader *reader)
{
	HASH_RELEASE(reader->names, free);
	record_list_clear(&reader->list);
	reader->has_holes = false;
	reader->block = 0;
	reader->block_first_ns = 0;
}

void gpu_reader_release(struct gpu_reader *reader)
{
	gpu_reader_forget(reader);
	record_list_release(&reader->list);
}

/* Sets *label to that of the name's records. */
static int list_name(struct loader *loader, const struct block_name *name, uint32_t *label)
{
	struct gpu_reader *reader = loader->reader;
	struct listed_name *listed;
	HASH_FIND(hh, reader->names, &name->id, sizeof(name->id), listed);
	if (listed) {
		*label = listed->label;
		return 0;
	}
	struct store *store = loader->store;
	struct name_meaning meaning = name_meanings_get(&store->steps->names, store, name);
	if (record_list_add_name(&reader->list, meaning.name, label) < 0 ||
	    !(listed = calloc(1, sizeof(*listed))))
		return -ENOMEM;
	listed->id = name->id;
	listed->label = *label;
	HASH_ADD(hh, reader->names, id, sizeof(listed->id), listed);
	if (HASH_ADDED(listed))
		return 0;
	free(listed);
	return -ENOMEM;
}

static void keep_device(struct records *records, uint64_t device)
{
	const uint64_t *devices = records->columns[COLUMN_DEVICE];
	if (!devices || values_varying_bits(devices, records->count) == 0) {
		records->count =
			records_value(records, COLUMN_DEVICE, 0) == device ? records->count : 0;
		return;
	}
	size_t kept = 0;
	for (size_t row = 0; row < records->count; row++)
		if (devices[row] == device)
			records_move_row(records, kept++, row);
	records->count = kept;
}

/*
 * Prepares the list for a block. Sets *labels, which the caller frees, to the label of each name,
 * followed by room for that of each shape.
 */
static int list_names(struct loader *loader, const struct block_name *names, size_t name_count,
		      size_t shape_count, uint32_t **labels)
{
	*labels = calloc(name_count + shape_count, sizeof(**labels));
	if (!*labels)
		return -ENOMEM;
	struct record_list *list = &loader->reader->list;
	int rc = list->capacity ? 0
				: record_list_allocate(list, MAX_HELD_RECORDS + BLOCK_MAX_RECORDS);
	for (size_t i = 0; rc == 0 && i < name_count; i++)
		rc = list_name(loader, &names[i], &(*labels)[i]);
	return rc;
}

static int add_block(struct loader *loader, struct block *block)
{
	keep_device(&block->records, loader->track->device);
	if (block->records.count == 0)
		return 0;
	uint32_t *labels;
	int rc = list_names(loader, block->names, block->name_count, block->shape_count, &labels);
	for (size_t i = 0; rc == 0 && i < block->shape_count; i++)
		labels[block->name_count + i] = labels[block->shapes[i].name];
	if (rc == 0)
		rc = record_list_add(&loader->reader->list, &block->records,
				     &labels[block->name_count]);
	free(labels);
	return rc;
}

static int add_recent_block(struct loader *loader, const struct recent_block *block)
{
	uint32_t *labels;
	int rc = list_names(loader, block->names, block->name_count, block->shape_count, &labels);
	for (size_t i = 0; rc == 0 && i < block->shape_count; i++)
		labels[block->name_count + i] = labels[block->shape_names[i]];
	if (rc == 0)
		rc = packed_records_unpack(block->records, &labels[block->name_count],
					   &loader->reader->list);
	free(labels);
	return rc;
}

/* Sorts the held records, and works out from them where the timeline ends. */
static void measure(struct loader *loader)
{
	const struct finder *finder = &loader->track->finder;
	struct record_list *list = &loader->reader->list;
	if (db_check(&loader->store->db, record_list_sort(list)) < 0)
		return;
	loader->running = record_list_drop_before(list, finder->until_ns, MAX_RUNNING_RECORDS);
	if (loader->running == list->count)
		return;
	loader->first_ns = list->records.starts_ns[loader->running];
	size_t most = loader->running + FINDER_MAX_RECORDS;
	if (list->count > most)
		loader->full_ns = list->records.starts_ns[most];
	loader->until_ns = MIN(MIN(loader->until_ns, loader->full_ns),
			       finder_next_span(finder, loader->first_ns).until_ns);
	if (list->count > MAX_HELD_RECORDS) {
		list->count = most + 1;
		loader->reader->has_holes = true;
	}
}

static void decode_block(struct loader *loader, int64_t id, struct time_span span)
{
	struct store *store = loader->store;
	struct block block;
	int rc = rows_read_block(&store->db, &store->codec, id, &block);
	if (rc == -EBADMSG) {
		db_check(&store->db,
			 time_spans_add(&loader->timeline->gaps, span.from_ns, span.until_ns));
		loader->reader->has_holes = true;
	}
	if (rc == 0)
		db_check(&store->db, add_block(loader, &block));
	block_release(&block);
}

static void read_block(struct loader *loader, int64_t id, struct time_span span)
{
	const struct recent_block *recent = ahead_find_block(loader->track->ahead, id);
	if (recent)
		db_check(&loader->store->db, add_recent_block(loader, recent));
	else
		decode_block(loader, id, span);
	loader->reader->block_first_ns = span.from_ns;
	loader->reader->block = id;
	if (span.from_ns < loader->first_ns || loader->reader->list.count > FINDER_MAX_RECORDS)
		measure(loader);
}

/*
 * Reads some of the next blocks. Returns whether the timeline may need more. The index is by their
 * ends, so the track's longest block bounds the part of it that can have the earliest ones.
 */
static bool read_some_blocks(struct loader *loader)
{
#define UNREAD_BLOCKS                                                                \
	" FROM blocks INDEXED BY gpu_blocks_by_end WHERE family = 0 AND source = ?1" \
	" AND end_ns >= max(?2, ?3) AND (first_ns, id) > (?3, ?4)"
	struct db *db = &loader->store->db;
	const struct step_track *track = loader->track;
	sqlite3_stmt *query =
		DB_QUERY(db,
			 "WITH next (until_ns) AS MATERIALIZED (SELECT end_ns + ?5" UNREAD_BLOCKS
			 " ORDER BY end_ns LIMIT 1) SELECT id, first_ns, last_ns" UNREAD_BLOCKS
			 " AND first_ns <= (SELECT until_ns FROM next)"
			 " AND end_ns <= (SELECT until_ns + ?6 FROM next) ORDER BY first_ns, id",
			 DB_INT(track->source), DB_INT(track->finder.until_ns),
			 DB_INT(loader->reader->block_first_ns), DB_INT(loader->reader->block),
			 DB_INT(LISTED_NS), DB_INT(track->longest_block_ns));
	bool more = false;
	while (db_row(db, query) && (more = db_unsigned(query, 1) < loader->until_ns))
		read_block(loader, sqlite3_column_int64(query, 0),
			   (struct time_span){db_unsigned(query, 1), db_unsigned(query, 2) + 1});
	sqlite3_reset(query);
	return more;
}

bool steps_load_gpu(struct store *store, const struct step_track *track, struct timeline *timeline)
{
	struct gpu_reader *reader = &store->steps->reader;
	if (reader->has_holes)
		gpu_reader_forget(reader);
	struct loader loader = {.store = store,
				.reader = reader,
				.track = track,
				.timeline = timeline,
				.first_ns = UINT64_MAX,
				.until_ns = track->newest_ns + 1,
				.full_ns = UINT64_MAX};
	measure(&loader);
	store->codec.unwanted_columns = ~WANTED_PARTS;
	while (read_some_blocks(&loader))
		continue;
	store->codec.unwanted_columns = 0;
	measure(&loader);
	if (store->db.failure.code || loader.first_ns == UINT64_MAX)
		return false;

	const struct record_list *list = &reader->list;
	timeline->names = list->names;
	timeline->name_count = list->name_count;
	timeline->records = list->records;
	timeline->count = times_find(list->records.starts_ns, list->count, loader.until_ns);
	timeline->span = finder_next_span(&track->finder, loader.first_ns);
	timeline->full = loader.full_ns < timeline->span.until_ns;
	if (timeline->full)
		timeline->span.until_ns = MAX(loader.full_ns, loader.first_ns + 1);
	return true;
}
