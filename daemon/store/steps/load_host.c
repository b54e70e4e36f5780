/* Adds marks, launch calls, the host's waits, gaps and losses to a timeline. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/store/sqlite/rows.h"
#include "daemon/store/steps/load.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/util/hash.h"

/* This bounds the marks of a timeline, and each of its lists of spans. */
#define MAX_NOTES (1U << 17)
/* A range that ends in a timeline may have begun this long before it. */
#define LONGEST_RANGE_NS (5 * SECOND_NS)

enum role {
	ROLE_NONE,
	ROLE_MARK,
	ROLE_LOADER,
	ROLE_SYNC,
};

struct host_name {
	enum role role;
	struct mark mark;
};

struct launch {
	uint64_t correlation;
	/* This is 0 in an unused slot, and 1 until the call is found. */
	uint64_t end_ns;
};

struct host_loader {
	struct store *store;
	struct timeline *timeline;
	struct time_span span;
	/* This hash table has the correlation ids of the timeline. Its size is a power of two. */
	struct launch *launches;
	size_t slots;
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

static struct host_name describe(struct db *db, const struct block_name *name)
{
	struct host_name described = {.role = ROLE_NONE};
	sqlite3_stmt *query =
		DB_QUERY(db, "SELECT name, hash FROM names WHERE id = ?", DB_INT(name->id));
	const char *text = db_row(db, query) ? db_text(db, query, 0) : NULL;
	int kind = text && name->kind == KPROF__KIND__KIND_RANGE ? mark_kind_of_range(text) : -1;
	if (kind >= 0) {
		described.role = ROLE_MARK;
		described.mark.kind = kind;
		described.mark.optimizer = kind == MARK_OPTIMIZER ? db_unsigned(query, 1) : 0;
	} else if (text && name->kind == KPROF__KIND__KIND_RANGE && idle_range_is_loader(text)) {
		described.role = ROLE_LOADER;
	} else if (name->kind == KPROF__KIND__KIND_SYNC) {
		described.role = ROLE_SYNC;
	}
	sqlite3_reset(query);
	return described;
}

static int add_by_role(struct host_loader *loader, const struct host_name *name,
		       struct time_span span)
{
	struct mark mark = name->mark;
	if (span.until_ns < loader->span.from_ns || span.from_ns >= loader->span.until_ns)
		return 0;
	switch (name->role) {
	case ROLE_MARK:
		mark.time_ns = mark.kind == MARK_PROFILER ? span.from_ns : span.until_ns;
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

static int add_roles(struct host_loader *loader, const struct block *block)
{
	const struct records *records = &block->records;
	struct host_name *names = calloc(block->name_count + 1, sizeof(*names));
	if (!names)
		return -ENOMEM;
	bool has_role = false;
	for (size_t i = 0; i < block->name_count; i++) {
		names[i] = describe(&loader->store->db, &block->names[i]);
		has_role |= names[i].role != ROLE_NONE;
	}
	int rc = 0;
	for (size_t row = 0; has_role && rc == 0 && row < records->count; row++) {
		struct extent extent = extent_of_row(records, row);
		rc = add_by_role(loader,
				 &names[block->shapes[records->columns[COLUMN_SHAPE][row]].name],
				 (struct time_span){extent.first_ns, extent.end_ns});
	}
	free(names);
	return rc;
}

static struct launch *find_launch(const struct host_loader *loader, uint64_t correlation)
{
	size_t slot = XXH3_64bits(&correlation, sizeof(correlation)) & (loader->slots - 1);
	while (loader->launches[slot].end_ns && loader->launches[slot].correlation != correlation)
		slot = (slot + 1) & (loader->slots - 1);
	return &loader->launches[slot];
}

static int list_correlations(struct host_loader *loader)
{
	const struct timeline *timeline = loader->timeline;
	for (loader->slots = 2; loader->slots * 3 <= timeline->count * 4;)
		loader->slots *= 2;
	loader->launches = calloc(loader->slots, sizeof(*loader->launches));
	if (!loader->launches)
		return -ENOMEM;
	for (size_t i = 0; i < timeline->count; i++) {
		uint64_t correlation = timeline->records[i].correlation;
		if (correlation != VALUE_UNKNOWN)
			*find_launch(loader, correlation) = (struct launch){correlation, 1};
	}
	return 0;
}

static int add_launches(struct host_loader *loader, const struct records *records)
{
	if (!loader->launches && list_correlations(loader) < 0)
		return -ENOMEM;
	for (size_t row = 0; row < records->count; row++) {
		struct extent extent = extent_of_row(records, row);
		if (extent.first_ns < loader->span.from_ns ||
		    extent.first_ns >= loader->span.until_ns)
			continue;
		struct launch *launch =
			find_launch(loader, records_value(records, COLUMN_CORRELATION, row));
		if (launch->end_ns)
			launch->end_ns = MAX(launch->end_ns, extent.end_ns);
	}
	return 0;
}

static void set_launch_times(const struct host_loader *loader)
{
	struct timeline *timeline = loader->timeline;
	for (size_t i = 0; loader->launches && i < timeline->count; i++) {
		struct timeline_record *record = &timeline->records[i];
		uint64_t end_ns = find_launch(loader, record->correlation)->end_ns;
		if (end_ns > 1) {
			record->launched_ns = end_ns;
			timeline->has_launches = true;
		}
	}
}

static void read_host_blocks(struct host_loader *loader, int64_t source)
{
	struct store *store = loader->store;
	struct db *db = &store->db;
	/* The search by time passes over the blocks of all other sources, so it is worth sparing.
	 */
	if (!DB_VALUE(
		    db,
		    "SELECT EXISTS (SELECT 1 FROM blocks WHERE source = ? AND family IN (?, ?, ?))",
		    DB_INT(source), DB_INT(FAMILY_RANGE), DB_INT(FAMILY_LAUNCH),
		    DB_INT(FAMILY_SYNC)))
		return;
	sqlite3_stmt *query = DB_QUERY(
		db,
		"SELECT id, first_ns, last_ns FROM blocks INDEXED BY blocks_by_time"
		" WHERE first_ns >= ?2 - (SELECT longest_block_ns FROM meta) AND first_ns < ?3"
		" AND last_ns >= ?2 AND source = ?1 AND family IN (?4, ?5, ?6)"
		" UNION SELECT id, first_ns, b.last_ns FROM long_blocks AS l CROSS JOIN blocks AS b"
		" ON b.id = l.block WHERE l.last_ns >= ?2 AND first_ns < ?3 AND source = ?1"
		" AND family IN (?4, ?5, ?6)",
		DB_INT(source),
		DB_INT(loader->span.from_ns - MIN(loader->span.from_ns, LONGEST_RANGE_NS)),
		DB_INT(loader->span.until_ns), DB_INT(FAMILY_RANGE), DB_INT(FAMILY_LAUNCH),
		DB_INT(FAMILY_SYNC));
	while (db_row(db, query)) {
		struct block block;
		int rc = rows_read_block(db, &store->codec, sqlite3_column_int64(query, 0), &block);
		if (rc == -EBADMSG)
			db_check(db, add_span(&loader->timeline->lossy, db_unsigned(query, 1),
					      db_unsigned(query, 2) + 1));
		if (rc == 0)
			db_check(db, add_roles(loader, &block));
		if (rc == 0 && block_family(&block) == FAMILY_LAUNCH)
			db_check(db, add_launches(loader, &block.records));
		block_release(&block);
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

void steps_load_host(struct store *store, const struct step_track *track, struct timeline *timeline)
{
	struct host_loader loader = {.store = store,
				     .timeline = timeline,
				     .span = {finder_host_from_ns(&track->finder, timeline->span),
					      timeline->span.until_ns}};
	read_host_blocks(&loader, track->source);
	set_launch_times(&loader);
	free(loader.launches);
	read_calls_of_kprof_step(&loader, track->source);
	read_gaps_and_losses(&store->db, track->source, timeline);
	timeline_sort_notes(timeline);
}
