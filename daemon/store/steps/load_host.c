/* Adds marks, launch calls, the host's waits, gaps and losses to a timeline. */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "daemon/store/sqlite/rows.h"
#include "daemon/store/steps/launch_times.h"
#include "daemon/store/steps/load.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/util/hash.h"

/* This bounds the marks of a timeline, and each of its lists of spans. */
#define MAX_NOTES (1U << 17)
/* A range that ends in a timeline may have begun this long before it. */
#define LONGEST_RANGE_NS (5 * SECOND_NS)
#define WANTED_PARTS (CODEC_TIMES | COLUMN_BIT(COLUMN_CORRELATION))

struct host_loader {
	struct store *store;
	struct host_blocks *kept;
	struct timeline *timeline;
	struct time_span span;
	struct launch_matcher launches;
};

static int add_span(struct time_spans *spans, uint64_t from_ns, uint64_t until_ns)
{
	if (until_ns <= from_ns || spans->count == MAX_NOTES)
		return 0;
	return time_spans_add(spans, from_ns, until_ns);
}

static int add_mark(struct host_loader *loader, struct mark mark)
{
	struct timeline *timeline = loader->timeline;
	if (mark.time_ns < loader->span.from_ns || mark.time_ns >= loader->span.until_ns ||
	    timeline->mark_count == MAX_NOTES)
		return 0;
	if (ARRAY_RESERVE(timeline->marks, timeline->mark_capacity, timeline->mark_count + 1) < 0)
		return -ENOMEM;
	timeline->marks[timeline->mark_count++] = mark;
	return 0;
}

static int add_by_role(struct host_loader *loader, const struct name_meaning *name,
		       struct time_span span)
{
	struct mark mark = {.kind = name->mark};
	if (span.until_ns < loader->span.from_ns || span.from_ns >= loader->span.until_ns)
		return 0;
	switch (name->role) {
	case ROLE_MARK:
		mark.time_ns = mark.kind == MARK_PROFILER ? span.from_ns : span.until_ns;
		mark.optimizer = mark.kind == MARK_OPTIMIZER ? name->name.hash : 0;
		return add_mark(loader, mark);
	case ROLE_LOADER:
		return add_span(&loader->timeline->in_loader, span.from_ns, span.until_ns);
	case ROLE_SYNC:
		return add_span(&loader->timeline->in_sync, span.from_ns, span.until_ns);
	case ROLE_NONE:
		break;
	}
	return 0;
}

static struct name_meaning meaning_of(struct store *store, const struct block_name *name)
{
	return name_meanings_get(&store->steps->names, store, name);
}

static int add_roles(struct host_loader *loader, const struct block *block)
{
	const struct records *records = &block->records;
	struct name_meaning *names = calloc(block->name_count + 1, sizeof(*names));
	if (!names)
		return -ENOMEM;
	for (size_t i = 0; i < block->name_count; i++)
		names[i] = meaning_of(loader->store, &block->names[i]);
	const uint64_t *shapes = records->columns[COLUMN_SHAPE];
	int rc = 0;
	for (size_t row = 0; rc == 0 && row < records->count; row++) {
		const struct name_meaning *name = &names[block->shapes[shapes[row]].name];
		if (name->role == ROLE_NONE)
			continue;
		struct extent extent = extent_of_row(records, row);
		rc = add_by_role(loader, name, (struct time_span){extent.first_ns, extent.end_ns});
	}
	free(names);
	return rc;
}

static int read_parts(struct store *store, int64_t id, unsigned wanted, struct block *block)
{
	store->codec.unwanted_columns = ~wanted;
	int rc = rows_read_block(&store->db, &store->codec, id, block);
	store->codec.unwanted_columns = 0;
	return rc;
}

/* Returns 1 if any of a block's names has a role, 0 if none has, or the error of reading it. */
static int has_roles(struct store *store, int64_t id)
{
	struct block block;
	int rc = read_parts(store, id, 0, &block);
	for (size_t i = 0; rc == 0 && i < block.name_count; i++)
		rc = meaning_of(store, &block.names[i]).role != ROLE_NONE;
	block_release(&block);
	return rc;
}

void host_blocks_release(struct host_blocks *kept)
{
	for (size_t i = 0; i < KEPT_HOST_BLOCKS; i++)
		block_release(&kept->items[i].block);
}

/* Returns the place that has the block, or else the one whose block ends first. */
static struct kept_block *place_for(struct host_blocks *kept, int64_t id)
{
	struct kept_block *place = kept->items;
	for (size_t i = 0; i < KEPT_HOST_BLOCKS && place->id != id; i++)
		if (kept->items[i].id == id || kept->items[i].until_ns < place->until_ns)
			place = &kept->items[i];
	return place;
}

/* Returns 0 or a negative errno, which is -EBADMSG for a damaged block. */
static int read_host_block(struct host_loader *loader, int64_t id, enum family family,
			   uint64_t until_ns)
{
	struct kept_block *kept = place_for(loader->kept, id);
	if (kept->id != id) {
		int rc = family == FAMILY_RANGE ? has_roles(loader->store, id) : 1;
		if (rc <= 0)
			return rc;
		block_release(&kept->block);
		rc = read_parts(loader->store, id, WANTED_PARTS, &kept->block);
		kept->id = rc == 0 ? id : 0;
		kept->until_ns = until_ns;
		if (rc < 0)
			return rc;
	}
	if (family == FAMILY_LAUNCH)
		return launch_matcher_add(&loader->launches, &kept->block.records, loader->span);
	return add_roles(loader, &kept->block);
}

/* Returns a query for the blocks with a record that starts in the span, or NULL if there is none.
 */
static sqlite3_stmt *list_host_blocks(struct db *db, int64_t source, struct time_span span)
{
#define AND_LONG_BLOCKS                                                                              \
	" UNION SELECT id, first_ns, b.last_ns, family FROM long_blocks AS l CROSS JOIN blocks AS b" \
	" ON b.id = l.block WHERE l.last_ns >= ?2 AND first_ns < ?3 AND source = ?1"                 \
	" AND family IN (?4, ?5, ?6)"
	const struct db_argument *arguments =
		DB_ARGUMENTS(DB_INT(source), DB_INT(span.from_ns), DB_INT(span.until_ns),
			     DB_INT(FAMILY_RANGE), DB_INT(FAMILY_LAUNCH), DB_INT(FAMILY_SYNC));
	if (!db_value(db, db_query(db,
				   "SELECT 1 FROM blocks WHERE source = ?1"
				   " AND family IN (?4, ?5, ?6)",
				   arguments)))
		return NULL;
	if (source > DB_VALUE(db, "SELECT unlisted_source FROM meta"))
		return db_query(
			db,
			"SELECT block, first_ns, last_ns, family FROM host_blocks"
			" WHERE source = ?1 AND last_ns >= ?2 AND first_ns < ?3"
			" AND last_ns < ?3 + (SELECT longest_block_ns FROM meta)" AND_LONG_BLOCKS,
			arguments);
	/* This passes over the blocks that all other sources have in that time. */
	return db_query(
		db,
		"SELECT id, first_ns, last_ns, family FROM blocks INDEXED BY blocks_by_time"
		" WHERE first_ns >= ?2 - (SELECT longest_block_ns FROM meta) AND first_ns < ?3"
		" AND last_ns >= ?2 AND source = ?1 AND family IN (?4, ?5, ?6)" AND_LONG_BLOCKS,
		arguments);
}

static void read_host_blocks(struct host_loader *loader, int64_t source)
{
	struct db *db = &loader->store->db;
	struct time_span span = loader->span;
	span.from_ns -= MIN(span.from_ns, LONGEST_RANGE_NS);
	sqlite3_stmt *query = list_host_blocks(db, source, span);
	while (query && db_row(db, query)) {
		struct time_span starts = {db_unsigned(query, 1), db_unsigned(query, 2) + 1};
		enum family family = sqlite3_column_int(query, 3);
		if (family == FAMILY_LAUNCH && starts.until_ns <= loader->span.from_ns)
			continue;
		int rc = read_host_block(loader, sqlite3_column_int64(query, 0), family,
					 starts.until_ns);
		if (rc == -EBADMSG)
			rc = add_span(&loader->timeline->lossy, starts.from_ns, starts.until_ns);
		db_check(db, rc);
	}
}

static void read_calls_of_kprof_step(struct host_loader *loader, int64_t source)
{
	struct db *db = &loader->store->db;
	sqlite3_stmt *query =
		DB_QUERY(db, "SELECT times FROM step_marks WHERE source = ? AND last_ns >= ?",
			 DB_INT(source), DB_INT(loader->span.from_ns));
	while (db_row(db, query)) {
		struct cursor in = db_blob(db, query, 0);
		for (uint64_t time_ns = 0; in.remaining && !in.failed;) {
			time_ns += cursor_varint(&in);
			db_check(db, add_mark(loader, (struct mark){.time_ns = time_ns,
								    .kind = MARK_CALL}));
		}
	}
}

static void read_gaps_and_losses(struct db *db, int64_t source, struct timeline *timeline)
{
	struct time_span span = timeline->span;
	sqlite3_stmt *query =
		DB_QUERY(db,
			 "SELECT from_ns, coalesce(to_ns, ?3), state FROM gaps WHERE source = ?1"
			 " AND (to_ns IS NULL OR to_ns > ?2) AND from_ns < ?3",
			 DB_INT(source), DB_INT(span.from_ns), DB_INT(span.until_ns));
	while (db_row(db, query)) {
		bool partial = sqlite3_column_int(query, 2) == KPROF__TRACING_STATE__STATE_PARTIAL;
		db_check(db, add_span(partial ? &timeline->lossy : &timeline->gaps,
				      db_unsigned(query, 0), db_unsigned(query, 1)));
	}
	/* A loss whose start is not known is counted when it is noticed, which may be a minute on.
	 */
	query = DB_QUERY(
		db,
		"SELECT max(start_ns - ?4, 0), start_ns + ?4 FROM periods WHERE source = ?1"
		" AND hourly = 0 AND start_ns > ?2 - ?4 AND start_ns < ?3 + ?4"
		" AND (buffer_full OR cupti OR over_limit OR invalid OR damaged)",
		DB_INT(source), DB_INT(span.from_ns), DB_INT(span.until_ns), DB_INT(MINUTE_NS));
	while (db_row(db, query))
		db_check(db,
			 add_span(&timeline->lossy, db_unsigned(query, 0), db_unsigned(query, 1)));
}

static struct time_span host_span(const struct step_track *track, struct time_span span)
{
	return (struct time_span){finder_host_from_ns(&track->finder, span), span.until_ns};
}

uint64_t steps_host_needed_from_ns(const struct step_track *track, struct time_span span)
{
	uint64_t from_ns = host_span(track, span).from_ns;
	return from_ns - MIN(from_ns, LONGEST_RANGE_NS);
}

static uint64_t hash_spans(const struct time_spans *spans, uint64_t seed)
{
	return XXH3_64bits_withSeed(spans->items, spans->count * sizeof(*spans->items), seed);
}

uint64_t steps_hash_notes(struct store *store, const struct step_track *track,
			  struct time_span span)
{
	struct timeline notes = {.span = span};
	struct host_loader loader = {
		.store = store, .timeline = &notes, .span = host_span(track, span)};
	read_calls_of_kprof_step(&loader, track->source);
	read_gaps_and_losses(&store->db, track->source, &notes);
	uint64_t hash = hash_spans(&notes.lossy, hash_spans(&notes.gaps, 0));
	for (size_t i = 0; i < notes.mark_count; i++)
		hash = XXH3_64bits_withSeed(&notes.marks[i].time_ns, sizeof(uint64_t), hash);
	timeline_release(&notes);
	return hash;
}

void steps_load_host(struct store *store, struct host_blocks *kept, const struct step_track *track,
		     struct timeline *timeline)
{
	struct host_loader loader = {.store = store,
				     .kept = kept,
				     .timeline = timeline,
				     .launches.timeline = timeline,
				     .span = host_span(track, timeline->span)};
	read_host_blocks(&loader, track->source);
	launch_matcher_finish(&loader.launches);
	read_calls_of_kprof_step(&loader, track->source);
	read_gaps_and_losses(&store->db, track->source, timeline);
	timeline_sort_notes(timeline);
}
