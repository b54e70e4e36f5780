/*
 * Reads the sources and blocks that reach into a window.
 *
 * Only the GPU's blocks have an index on their end. A range of the host can last for days, so any
 * earlier block may reach into the window, and to read the end of one takes a page of the file.
 * Where an hour has many blocks, its rollups are asked whether all its records had ended.
 */
#include "daemon/store/read/read_running.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/store/read/reading.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"

/* This many blocks take about as long to look up as the rollups of an hour take to read. */
#define MANY_BLOCKS 16

#define SELECT_RUNNING(is_wanted)                    \
	"SELECT id FROM sources WHERE id " is_wanted \
	" AND end_ns >= ?1 AND first_ns < ?2 AND +source_id NOT NULL"

int snapshot_each_running_source(struct snapshot *snapshot, struct window window,
				 int (*visit)(void *context, int64_t id), void *context)
{
	sqlite3_stmt *query = SNAPSHOT_QUERY_OF_SOURCES(snapshot, window, SELECT_RUNNING);
	return snapshot_visit_ids(snapshot, query, visit, context);
}

struct running_block {
	struct block_row row;
	uint64_t count;
};

struct search {
	struct snapshot *snapshot;
	int64_t source;
	enum family family;
	struct window window;
	struct running_block *found;
	size_t count;
	size_t capacity;
};

#define SELECT_BLOCKS "SELECT id, first_ns, last_ns, end_ns, count FROM blocks "
#define RUNNING " AND source = ?1 AND end_ns >= ?2 AND first_ns < ?3"

/* Adds the blocks of a statement to those found. `key` is ?4. */
static int list_blocks(struct search *search, const char *sql, int64_t key)
{
	struct snapshot *snapshot = search->snapshot;
	sqlite3_stmt *query = DB_QUERY(snapshot_db(snapshot), sql, DB_INT(search->source),
				       DB_INT(search->window.from_ns),
				       DB_INT(search->window.until_ns), DB_INT(key));
	int rc = 0;
	while (snapshot_row(snapshot, query, rc)) {
		struct block_row row = {.id = sqlite3_column_int64(query, 0),
					.source = search->source,
					.family = search->family,
					.first_ns = db_unsigned(query, 1),
					.last_ns = db_unsigned(query, 2),
					.end_ns = db_unsigned(query, 3)};
		rc = ARRAY_RESERVE(search->found, search->capacity, search->count + 1);
		if (rc == 0)
			search->found[search->count++] =
				(struct running_block){row, db_unsigned(query, 4)};
	}
	return snapshot_result(snapshot, rc);
}

/* An hour that is before the window, and the blocks of it that have been met. */
struct earlier_hour {
	const struct search *search;
	struct window window;
	size_t blocks;
	/* Its rollups show that each of its folded records had ended before the window. */
	bool has_ended;
	bool may_run_on;
};

static int check_rollup(void *context, const struct rollup_row *row)
{
	struct earlier_hour *hour = context;
	struct rollup rollup;
	int rc = rollup_decode(row->encoded, hour->window.from_ns, &rollup);
	hour->may_run_on |= rc < 0 || rollup.extent.end_ns >= hour->search->window.from_ns;
	hour->has_ended = !hour->may_run_on;
	rollup_release(&rollup);
	return rc == -ENOMEM ? rc : hour->may_run_on;
}

static int check_period(void *context, const struct period *period)
{
	struct earlier_hour *hour = context;
	hour->may_run_on = period->damaged || period->expiring;
	int rc = 0;
	for (int kind = 0; rc == 0 && !hour->may_run_on && kind < KIND_COUNT; kind++)
		if (kind_family(kind) == hour->search->family)
			rc = snapshot_each_rollup(hour->search->snapshot, period, kind,
						  SNAPSHOT_ANY, check_rollup, hour);
	return rc;
}

/* Returns 1 if a block is known to have ended before the window, 0 if not, or an error. */
static int has_ended(struct earlier_hour *hour, int64_t id, uint64_t first_ns, uint64_t last_ns)
{
	const struct search *search = hour->search;
	if (!window_holds(hour->window, last_ns)) {
		uint64_t from_ns = last_ns - last_ns % HOUR_NS;
		*hour = (struct earlier_hour){.search = search,
					      .window = {from_ns, from_ns + HOUR_NS}};
	}
	if (hour->window.until_ns > search->window.from_ns || first_ns < hour->window.from_ns ||
	    id > search->snapshot->facts.folded_block)
		return 0;
	int rc = 0;
	if (++hour->blocks == MANY_BLOCKS)
		rc = snapshot_each_hour(search->snapshot, search->source, hour->window,
					check_period, hour);
	return rc < 0 ? rc : hour->has_ended;
}

static int list_host_blocks(struct search *search)
{
	sqlite3_stmt *query = DB_QUERY(
		snapshot_db(search->snapshot),
		"SELECT block, first_ns, last_ns FROM host_blocks WHERE source = ? AND family = ?"
		" AND first_ns < ? ORDER BY last_ns",
		DB_INT(search->source), DB_INT(search->family), DB_INT(search->window.until_ns));
	struct earlier_hour hour = {.search = search};
	int rc = 0;
	while (snapshot_row(search->snapshot, query, rc)) {
		int64_t id = sqlite3_column_int64(query, 0);
		int ended = has_ended(&hour, id, db_unsigned(query, 1), db_unsigned(query, 2));
		if (ended == 0)
			rc = list_blocks(search, SELECT_BLOCKS "NOT INDEXED WHERE id = ?4" RUNNING,
					 id);
		else if (ended < 0)
			rc = ended;
	}
	return rc;
}

static int list_running_blocks(struct search *search)
{
	if (snapshot_lists_host_blocks(search->snapshot, search->source, search->family))
		return list_host_blocks(search);
	const char *sql = SELECT_BLOCKS "INDEXED BY blocks_by_source WHERE family = ?4" RUNNING;
	if (search->family == FAMILY_GPU)
		sql = SELECT_BLOCKS "INDEXED BY gpu_blocks_by_end WHERE family = 0" RUNNING;
	return list_blocks(search, sql, search->family);
}

static int by_first_start(const void *left, const void *right)
{
	const struct block_row *a = &((const struct running_block *)left)->row;
	const struct block_row *b = &((const struct running_block *)right)->row;
	return (a->first_ns > b->first_ns) - (a->first_ns < b->first_ns)
		       ?: (a->id > b->id) - (a->id < b->id);
}

/* All are listed before any is visited, since a second search would restart the statements. */
int snapshot_each_running_block(struct snapshot *snapshot, int64_t source, enum family family,
				struct window window, running_block_visitor *visit, void *context)
{
	struct search search = {snapshot, source, family, .window = window};
	int rc = snapshot_result(snapshot, list_running_blocks(&search));
	if (search.count)
		qsort(search.found, search.count, sizeof(*search.found), by_first_start);
	for (size_t i = 0; rc == 0 && i < search.count; i++)
		rc = snapshot_check(snapshot)
			     ?: visit(context, &search.found[i].row, search.found[i].count);
	free(search.found);
	return snapshot_result(snapshot, rc);
}
