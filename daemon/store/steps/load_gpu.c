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
#include "daemon/store/steps/memory.h"
#include "proto/util/clock.h"

/* No GPU runs this many records at once, so those beyond it add nothing to its busy time. */
#define MAX_RUNNING_RECORDS 4096
/* Before a block is added, the reader holds at most this many records. */
#define MAX_HELD_RECORDS (MAX_RUNNING_RECORDS + FINDER_MAX_RECORDS + BLOCK_MAX_RECORDS)
/* One query lists the blocks that begin within about this time. */
#define LISTED_NS MINUTE_NS
#define WANTED_PARTS                                                               \
	(CODEC_TIMES | COLUMN_BIT(COLUMN_CORRELATION) | COLUMN_BIT(COLUMN_BYTES) | \
	 COLUMN_BIT(COLUMN_GRAPH))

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
	/* Later blocks are read too. */
	bool reads_all;
};

static void keep_device(struct records *records, uint64_t device)
{
	const uint64_t *devices = records->columns[COLUMN_DEVICE];
	if (records_all_equal(records, COLUMN_DEVICE)) {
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

size_t steps_drop_searched(struct gpu_reader *reader, const struct finder *finder)
{
	reader->from_ns = finder->until_ns;
	return record_list_drop_before(&reader->list, finder->until_ns, MAX_RUNNING_RECORDS);
}

/* Sorts the held records, and works out from them where the timeline ends. */
static void measure(struct loader *loader)
{
	const struct finder *finder = &loader->track->finder;
	struct record_list *list = &loader->reader->list;
	if (db_check(&loader->store->db, record_list_sort(list)) < 0)
		return;
	loader->running = steps_drop_searched(loader->reader, finder);
	if (loader->running == list->count)
		return;
	loader->first_ns = list->records.starts_ns[loader->running];
	size_t most = loader->running + finder_max_records(finder);
	if (list->count > most)
		loader->full_ns = list->records.starts_ns[most];
	loader->until_ns = MIN(MIN(loader->until_ns, loader->full_ns),
			       finder_next_span(finder, loader->first_ns).until_ns);
	if (list->count > MAX_HELD_RECORDS && !loader->reader->follows) {
		list->count = most + 1;
		loader->reader->has_holes = true;
	}
}

static void read_block(struct loader *loader, int64_t id, struct time_span span)
{
	struct store *store = loader->store;
	struct gpu_reader *reader = loader->reader;
	struct block block;
	store->codec.unwanted_columns = ~WANTED_PARTS;
	int rc = rows_read_block(&store->db, &store->codec, id, &block);
	store->codec.unwanted_columns = 0;
	if (rc == -EBADMSG) {
		db_check(&store->db,
			 time_spans_add(&loader->timeline->gaps, span.from_ns, span.until_ns));
		reader->has_holes = true;
	}
	if (rc == 0)
		keep_device(&block.records, loader->track->device);
	if (rc == 0 && block.records.count)
		db_check(&store->db, gpu_reader_add(reader, store, &store->steps->names, &block));
	block_release(&block);
	reader->block_first_ns = span.from_ns;
	reader->block = id;
	if (span.from_ns < loader->first_ns ||
	    reader->list.count > finder_max_records(&loader->track->finder))
		measure(loader);
}

static bool wants_block(const struct loader *loader, uint64_t first_ns)
{
	return loader->reads_all ? !loader->reader->has_holes : first_ns < loader->until_ns;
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
	while (db_row(db, query) && (more = wants_block(loader, db_unsigned(query, 1))))
		read_block(loader, sqlite3_column_int64(query, 0),
			   (struct time_span){db_unsigned(query, 1), db_unsigned(query, 2) + 1});
	sqlite3_reset(query);
	return more;
}

static struct loader new_loader(struct store *store, struct gpu_reader *reader,
				const struct step_track *track, struct timeline *timeline)
{
	return (struct loader){.store = store,
			       .reader = reader,
			       .track = track,
			       .timeline = timeline,
			       .first_ns = UINT64_MAX,
			       .until_ns = track->newest_ns + 1,
			       .full_ns = UINT64_MAX};
}

bool steps_load_rest(struct store *store, struct gpu_reader *reader, const struct step_track *track)
{
	struct timeline unused = {0};
	struct loader loader = new_loader(store, reader, track, &unused);
	loader.reads_all = true;
	while (read_some_blocks(&loader))
		continue;
	timeline_release(&unused);
	return !reader->has_holes && !store->db.failure.code;
}

bool steps_load_gpu(struct store *store, struct gpu_reader *reader, const struct step_track *track,
		    struct timeline *timeline)
{
	if (reader->has_holes)
		gpu_reader_forget(reader);
	struct loader loader = new_loader(store, reader, track, timeline);
	measure(&loader);
	if (!reader->follows) {
		while (read_some_blocks(&loader))
			continue;
		measure(&loader);
	}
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
