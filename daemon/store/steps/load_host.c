/* Adds marks, launch calls, the host's waits, gaps and losses to a timeline. */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "daemon/store/sqlite/rows.h"
#include "daemon/store/steps/load.h"
#include "daemon/store/steps/memory.h"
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

static int read_parts(struct store *store, int64_t id, unsigned wanted, struct block *block)
{
	store->codec.unwanted_columns = ~wanted;
	int rc = rows_read_block(&store->db, &store->codec, id, block);
	store->codec.unwanted_columns = 0;
	return rc;
}

static bool has_roles(struct store *store, const struct block *block)
{
	bool any = false;
	for (size_t i = 0; !any && i < block->name_count; i++)
		any = name_meanings_get(&store->steps->names, store, &block->names[i]).role !=
		      ROLE_NONE;
	return any;
}

/* Adds a block to the kept ones. Returns NULL after a failure, and for a damaged block. */
static struct host_block *decode_host_block(struct host_loader *loader, int64_t id,
					    enum family family, struct time_span starts)
{
	struct store *store = loader->store;
	struct block block;
	/* Most blocks of ranges have no name with a role, and then their records are not needed. */
	int rc = read_parts(store, id, family == FAMILY_RANGE ? 0 : WANTED_PARTS, &block);
	if (rc == 0 && family == FAMILY_RANGE && has_roles(store, &block)) {
		block_release(&block);
		rc = read_parts(store, id, WANTED_PARTS, &block);
	}
	struct host_block *kept =
		rc == 0 ? host_block_new(store, &store->steps->names, id, &block, starts) : NULL;
	block_release(&block);
	if (kept)
		host_blocks_add(loader->kept, kept);
	db_check(&store->db, rc == -EBADMSG ? add_span(&loader->timeline->lossy, starts.from_ns,
						       starts.until_ns)
					    : rc);
	return kept;
}

static int read_host_block(struct host_loader *loader, int64_t id, enum family family,
			   struct time_span starts)
{
	const struct host_block *block = host_blocks_find(loader->kept, id);
	if (!block ||
	    (!block->calls.items && launch_matcher_needs(&loader->launches, &block->calls)))
		block = decode_host_block(loader, id, family, starts);
	if (!block)
		return 0;
	int rc = launch_matcher_add(&loader->launches, &block->calls, loader->span);
	for (size_t i = 0; rc == 0 && i < block->event_count; i++)
		rc = add_by_role(loader, &block->events[i].name, block->events[i].span);
	return rc;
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
		db_check(db,
			 read_host_block(loader, sqlite3_column_int64(query, 0), family, starts));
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

uint64_t steps_host_needed_from_ns(const struct finder *finder, uint64_t from_ns)
{
	from_ns = finder_host_from_ns(finder, from_ns);
	return from_ns - MIN(from_ns, LONGEST_RANGE_NS);
}

static uint64_t hash_spans(const struct time_spans *spans, uint64_t seed)
{
	return XXH3_64bits_withSeed(spans->items, spans->count * sizeof(*spans->items), seed);
}

uint64_t steps_hash_notes(struct store *store, int64_t source, struct time_span span,
			  uint64_t host_from_ns)
{
	struct timeline notes = {.span = span};
	struct host_loader loader = {
		.store = store, .timeline = &notes, .span = {host_from_ns, span.until_ns}};
	read_calls_of_kprof_step(&loader, source);
	read_gaps_and_losses(&store->db, source, &notes);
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
				     .span = timeline->span};
	loader.span.from_ns = finder_host_from_ns(&track->finder, loader.span.from_ns);
	read_host_blocks(&loader, track->source);
	launch_matcher_finish(&loader.launches);
	read_calls_of_kprof_step(&loader, track->source);
	read_gaps_and_losses(&store->db, track->source, timeline);
	timeline_sort_notes(timeline);
}
