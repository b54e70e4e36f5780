/*
 * Reads the kernels, copies and memsets of a timeline, and not many more than it may hold.
 *
 * Blocks are read whole, in the order of their first starts, until one begins after the timeline.
 * The records past its end stay in the reader. So while one track is searched, each of its blocks
 * is decoded once, even if timelines overlap:
 *
 *     blocks     |------|------|------|------|------|
 *     held            |=====================|
 *     timeline        |----------------|
 */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/store/sqlite/rows.h"
#include "daemon/store/steps/load.h"
#include "proto/util/array.h"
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
	uint32_t index;
	UT_hash_handle hh;
};

/* This is what a record's shape says of it. */
struct record_label {
	uint32_t name : 24;
	uint32_t traits : 8;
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
	/* The reader lacks some records of the blocks that it has passed. */
	bool has_holes;
};

void gpu_reader_forget(struct gpu_reader *reader)
{
	HASH_RELEASE(reader->names, free);
	reader->list.name_count = reader->list.count = reader->list.sorted = 0;
	reader->source = reader->block = 0;
	reader->block_first_ns = 0;
}

void gpu_reader_release(struct gpu_reader *reader)
{
	gpu_reader_forget(reader);
	record_list_release(&reader->list);
	free(reader->unknown);
	reader->unknown = NULL;
}

static int list_name(struct loader *loader, const struct block_name *name, uint32_t *index)
{
	struct gpu_reader *reader = loader->reader;
	struct record_list *list = &reader->list;
	struct listed_name *listed;
	HASH_FIND(hh, reader->names, &name->id, sizeof(name->id), listed);
	if (listed) {
		*index = listed->index;
		return 0;
	}
	if (list->name_count == TIMELINE_MAX_NAMES ||
	    ARRAY_RESERVE(list->names, list->name_capacity, list->name_count + 1) < 0 ||
	    !(listed = calloc(1, sizeof(*listed))))
		return -ENOMEM;
	listed->id = name->id;
	listed->index = *index = (uint32_t)list->name_count;
	HASH_ADD(hh, reader->names, id, sizeof(listed->id), listed);
	if (!HASH_ADDED(listed)) {
		free(listed);
		return -ENOMEM;
	}
	struct store *store = loader->store;
	list->names[list->name_count++] = name_meanings_get(&store->steps->names, store, name).name;
	return 0;
}

static const uint64_t *column_of(const struct loader *loader, const struct records *records,
				 enum column column)
{
	return records->columns[column] ?: loader->reader->unknown;
}

/* `labels` has the label of each shape. The list must have room for all records. */
static void add_records(struct loader *loader, const struct records *records,
			const struct record_label *labels)
{
	const uint64_t *shapes = records->columns[COLUMN_SHAPE];
	const uint64_t *starts_ns = records->columns[COLUMN_START];
	const uint64_t *durations_ns = records->columns[COLUMN_DURATION];
	const uint64_t *devices = column_of(loader, records, COLUMN_DEVICE);
	const uint64_t *streams = column_of(loader, records, COLUMN_STREAM);
	const uint64_t *correlations = column_of(loader, records, COLUMN_CORRELATION);
	const uint64_t *bytes = column_of(loader, records, COLUMN_BYTES);
	const uint64_t *graphs = column_of(loader, records, COLUMN_GRAPH);
	const uint64_t from_ns = loader->track->finder.until_ns;
	const uint64_t device = loader->track->device;
	struct record_list *list = &loader->reader->list;
	struct timeline_record *out = &list->records[list->count];
	for (size_t row = 0, count = records->count; row < count; row++) {
		uint64_t end_ns = starts_ns[row] + durations_ns[row];
		if (devices[row] != device || end_ns < from_ns)
			continue;
		struct record_label label = labels[shapes[row]];
		*out++ = (struct timeline_record){
			.start_ns = starts_ns[row],
			.end_ns = end_ns,
			.correlation = correlations[row],
			.bytes = bytes[row],
			.stream = (uint32_t)(streams[row] + (streams[row] >> 32)),
			.name = label.name,
			.traits = label.traits | (graphs[row] != VALUE_UNKNOWN ? TRAIT_GRAPH : 0),
		};
	}
	list->count = (size_t)(out - list->records);
}

/* Pages that are never used cost nothing, and the full size never has to be copied. */
static int make_room(struct gpu_reader *reader)
{
	struct record_list *list = &reader->list;
	if (!list->records) {
		list->capacity = MAX_HELD_RECORDS + BLOCK_MAX_RECORDS;
		list->records = malloc(list->capacity * sizeof(*list->records));
	}
	if (!reader->unknown && (reader->unknown = malloc(BLOCK_MAX_RECORDS * sizeof(uint64_t))))
		memset(reader->unknown, 0xff, BLOCK_MAX_RECORDS * sizeof(uint64_t));
	return list->records && reader->unknown ? 0 : -ENOMEM;
}

static int add_block(struct loader *loader, const struct block *block)
{
	struct record_label *labels =
		calloc(block->shape_count + block->name_count, sizeof(*labels));
	if (!labels)
		return -ENOMEM;
	struct record_label *of_names = labels + block->shape_count;
	int rc = make_room(loader->reader);
	for (size_t i = 0; rc == 0 && i < block->name_count; i++) {
		uint32_t index = 0;
		rc = list_name(loader, &block->names[i], &index);
		if (rc == 0)
			of_names[i] = (struct record_label){
				index, loader->reader->list.names[index].traits};
	}
	for (size_t i = 0; rc == 0 && i < block->shape_count; i++)
		labels[i] = of_names[block->shapes[i].name];
	if (rc == 0)
		add_records(loader, &block->records, labels);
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
	loader->first_ns = list->records[loader->running].start_ns;
	size_t most = loader->running + FINDER_MAX_RECORDS;
	if (list->count > most)
		loader->full_ns = list->records[most].start_ns;
	loader->until_ns = MIN(MIN(loader->until_ns, loader->full_ns),
			       finder_next_span(finder, loader->first_ns).until_ns);
	if (list->count > MAX_HELD_RECORDS) {
		list->count = list->sorted = most + 1;
		loader->has_holes = true;
	}
}

static void read_block(struct loader *loader, int64_t id, struct time_span span)
{
	struct store *store = loader->store;
	struct block block;
	int rc = rows_read_block(&store->db, &store->codec, id, &block);
	if (rc == -EBADMSG) {
		db_check(&store->db,
			 time_spans_add(&loader->timeline->gaps, span.from_ns, span.until_ns));
		loader->has_holes = true;
	}
	if (rc == 0)
		db_check(&store->db, add_block(loader, &block));
	block_release(&block);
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
	if (reader->source != track->source || reader->device != track->device ||
	    reader->from_ns > track->finder.until_ns)
		gpu_reader_forget(reader);
	reader->device = track->device;
	reader->from_ns = track->finder.until_ns;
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
	reader->source = loader.has_holes ? 0 : track->source;
	if (store->db.failure.code || loader.first_ns == UINT64_MAX)
		return false;

	const struct record_list *list = &reader->list;
	timeline->names = list->names;
	timeline->name_count = list->name_count;
	timeline->records = list->records;
	timeline->count = timeline_records_find(list->records, list->count, loader.until_ns);
	timeline->span = finder_next_span(&track->finder, loader.first_ns);
	timeline->full = loader.full_ns < timeline->span.until_ns;
	if (timeline->full)
		timeline->span.until_ns = MAX(loader.full_ns, loader.first_ns + 1);
	return true;
}
