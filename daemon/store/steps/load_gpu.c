/* Reads the kernels, copies and memsets of a timeline, and no more of them than it may hold. */
#include <errno.h>
#include <sys/param.h>

#include "daemon/store/sqlite/rows.h"
#include "daemon/store/steps/load.h"
#include "proto/util/array.h"
#include "proto/util/hash.h"

/* No GPU runs this many records at once, so those beyond it add nothing to its busy time. */
#define MAX_RUNNING_RECORDS 4096

struct loaded_name {
	int64_t id;
	uint32_t index;
	UT_hash_handle hh;
};

struct loader {
	struct store *store;
	struct recent_blocks *recent;
	const struct step_track *track;
	struct timeline *timeline;
	struct loaded_name *names;
	/* This is the earliest start from the finder's time on, or UINT64_MAX. */
	uint64_t first_ns;
	/* This many records began before the finder's time. */
	size_t running;
	uint64_t until_ns;
	/* There were too many records for the timeline to reach past this time. */
	uint64_t full_ns;
};

static struct timeline_name describe(struct store *store, const struct block_name *name)
{
	struct db *db = &store->db;
	struct timeline_name described = {.activity = IDLE_ACTIVITY_OTHER};
	sqlite3_stmt *query =
		DB_QUERY(db, "SELECT name, hash FROM names WHERE id = ?", DB_INT(name->id));
	const char *text = db_row(db, query) ? db_text(db, query, 0) : NULL;
	if (text)
		described = timeline_name_of(name->kind, text, db_unsigned(query, 1),
					     store->class_patterns);
	sqlite3_reset(query);
	return described;
}

static int find_name(struct loader *loader, const struct block_name *name, uint32_t *index)
{
	struct timeline *timeline = loader->timeline;
	struct loaded_name *known;
	HASH_FIND(hh, loader->names, &name->id, sizeof(name->id), known);
	if (known) {
		*index = known->index;
		return 0;
	}
	if (ARRAY_RESERVE(timeline->names, timeline->name_capacity, timeline->name_count + 1) < 0 ||
	    !(known = calloc(1, sizeof(*known))))
		return -ENOMEM;
	known->id = name->id;
	known->index = *index = (uint32_t)timeline->name_count;
	HASH_ADD(hh, loader->names, id, sizeof(known->id), known);
	if (!HASH_ADDED(known)) {
		free(known);
		return -ENOMEM;
	}
	timeline->names[timeline->name_count++] = describe(loader->store, name);
	return 0;
}

static void find_first_start(struct loader *loader, const struct records *records)
{
	const struct step_track *track = loader->track;
	for (size_t row = 0; row < records->count; row++) {
		uint64_t start_ns = records->columns[COLUMN_START][row];
		if (start_ns < loader->first_ns && start_ns >= track->finder.until_ns &&
		    records_value(records, COLUMN_DEVICE, row) == track->device)
			loader->first_ns = start_ns;
	}
	if (loader->first_ns != UINT64_MAX)
		loader->until_ns = MIN(loader->until_ns,
				       finder_next_span(&track->finder, loader->first_ns).until_ns);
}

/* `names` has an entry for each shape: 1 plus the timeline's name, or 0 until that is needed. */
static int add_records(struct loader *loader, const struct block *block, uint32_t *names)
{
	const struct records *records = &block->records;
	struct timeline *timeline = loader->timeline;
	const uint64_t from_ns = loader->track->finder.until_ns;
	const uint64_t until_ns = loader->until_ns;
	const uint64_t device = loader->track->device;
	for (size_t row = 0; row < records->count; row++) {
		uint64_t start_ns = records->columns[COLUMN_START][row];
		uint64_t end_ns = start_ns + records->columns[COLUMN_DURATION][row];
		if (start_ns >= until_ns || records_value(records, COLUMN_DEVICE, row) != device)
			continue;
		if (start_ns < from_ns) {
			if (end_ns < from_ns || loader->running == MAX_RUNNING_RECORDS)
				continue;
			loader->running++;
		}
		uint64_t shape = records->columns[COLUMN_SHAPE][row];
		if (!names[shape]) {
			if (find_name(loader, &block->names[block->shapes[shape].name],
				      &names[shape]) < 0)
				return -ENOMEM;
			names[shape]++;
		}
		uint64_t stream = records_value(records, COLUMN_STREAM, row);
		timeline->records[timeline->count++] = (struct timeline_record){
			.start_ns = start_ns,
			.end_ns = end_ns,
			.correlation = records_value(records, COLUMN_CORRELATION, row),
			.bytes = records_value(records, COLUMN_BYTES, row),
			.stream = (uint32_t)(stream + (stream >> 32)),
			.name = names[shape] - 1,
			.in_graph = records_value(records, COLUMN_GRAPH, row) != VALUE_UNKNOWN,
		};
	}
	return 0;
}

/* Sorts the records, and drops those past the timeline's end or past its limit. */
static int cut(struct loader *loader)
{
	struct timeline *timeline = loader->timeline;
	int rc = timeline_sort(timeline);
	size_t most = loader->running + FINDER_MAX_RECORDS;
	if (timeline->count > most) {
		loader->full_ns = timeline->records[most].start_ns;
		loader->until_ns = MIN(loader->until_ns, loader->full_ns);
	}
	timeline->count = MIN(timeline_find(timeline, loader->until_ns), most);
	return rc;
}

static int add_block(struct loader *loader, const struct block *block)
{
	struct timeline *timeline = loader->timeline;
	uint32_t *names = calloc(block->shape_count + 1, sizeof(*names));
	int rc = names ? 0 : -ENOMEM;
	size_t needed = timeline->count + block->records.count;
	/* Pages that are never used cost nothing, and this size never has to be copied. */
	if (rc == 0 && needed > timeline->capacity) {
		size_t capacity = timeline->capacity ? FINDER_MAX_RECORDS + MAX_RUNNING_RECORDS +
							       BLOCK_MAX_RECORDS
						     : needed;
		void *grown = realloc(timeline->records, capacity * sizeof(*timeline->records));
		if (grown) {
			timeline->records = grown;
			timeline->capacity = capacity;
		}
		rc = grown ? 0 : -ENOMEM;
	}
	if (rc == 0)
		rc = add_records(loader, block, names);
	free(names);
	return rc == 0 && timeline->count > loader->running + FINDER_MAX_RECORDS ? cut(loader) : rc;
}

void recent_blocks_release(struct recent_blocks *recent)
{
	for (size_t i = 0; i < RECENT_BLOCK_COUNT; i++)
		block_release(&recent->blocks[i]);
}

/* Sets *block to one that belongs to the recent blocks. */
static int decode_once(const struct loader *loader, int64_t id, const struct block **block)
{
	struct recent_blocks *recent = loader->recent;
	size_t place = 0;
	while (place < RECENT_BLOCK_COUNT && recent->ids[place] != id)
		place++;
	int rc = 0;
	if (place == RECENT_BLOCK_COUNT) {
		place = recent->next++ % RECENT_BLOCK_COUNT;
		block_release(&recent->blocks[place]);
		rc = rows_read_block(&loader->store->db, &loader->store->codec, id,
				     &recent->blocks[place]);
		recent->ids[place] = rc == 0 ? id : 0;
	}
	*block = &recent->blocks[place];
	return rc;
}

static void read_block(struct loader *loader, int64_t id, struct time_span span)
{
	struct store *store = loader->store;
	const struct block *block;
	int rc = decode_once(loader, id, &block);
	if (rc == -EBADMSG)
		db_check(&store->db,
			 time_spans_add(&loader->timeline->gaps, span.from_ns, span.until_ns));
	if (rc == 0 && span.from_ns < loader->first_ns)
		find_first_start(loader, &block->records);
	if (rc == 0)
		db_check(&store->db, add_block(loader, block));
}

bool steps_load_gpu(struct store *store, struct recent_blocks *recent,
		    const struct step_track *track, struct timeline *timeline)
{
	struct db *db = &store->db;
	struct loader loader = {.store = store,
				.recent = recent,
				.track = track,
				.timeline = timeline,
				.first_ns = UINT64_MAX,
				.until_ns = track->newest_ns + 1,
				.full_ns = UINT64_MAX};
	sqlite3_stmt *query =
		DB_QUERY(db,
			 "SELECT id, first_ns, last_ns FROM blocks INDEXED BY gpu_blocks_by_end"
			 " WHERE family = 0 AND source = ? AND end_ns >= ? ORDER BY first_ns",
			 DB_INT(track->source), DB_INT(track->finder.until_ns));
	store->codec.unwanted_columns = COLUMN_BIT(COLUMN_GRAPH_NODE);
	while (db_row(db, query) && db_unsigned(query, 1) < loader.until_ns)
		read_block(&loader, sqlite3_column_int64(query, 0),
			   (struct time_span){db_unsigned(query, 1), db_unsigned(query, 2) + 1});
	sqlite3_reset(query);
	store->codec.unwanted_columns = 0;
	HASH_RELEASE(loader.names, free);
	if (db->failure.code || loader.first_ns == UINT64_MAX || db_check(db, cut(&loader)) < 0)
		return false;
	timeline->span = finder_next_span(&track->finder, loader.first_ns);
	timeline->full = loader.full_ns < timeline->span.until_ns;
	if (timeline->full)
		timeline->span.until_ns = MAX(loader.full_ns, loader.first_ns + 1);
	return true;
}
