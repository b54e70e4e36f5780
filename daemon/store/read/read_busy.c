/* Reads busy tracks and busy rollups from a snapshot. */
#include "daemon/store/read/read_busy.h"

#include "daemon/store/read/reading.h"

int snapshot_find_busy_blocks(struct snapshot *snapshot, int64_t source,
			      const struct intervals *wanted, void *owner,
			      struct busy_blocks *blocks)
{
	return busy_blocks_find(snapshot_db(snapshot), source, snapshot->facts.busy_block, wanted,
				owner, blocks);
}

#define SELECT_TRACKS(is_wanted)                                                  \
	"SELECT source, device, max(t.first_ns, coalesce((SELECT min(start_ns)"   \
	" FROM periods WHERE source = t.source AND hourly = 1), t.end_ns)),"      \
	" t.end_ns, t.first_ns, gone_ns, left_out_from_ns, left_out_until_ns"     \
	" FROM busy_tracks AS t CROSS JOIN sources AS s ON s.id = source"         \
	" WHERE source " is_wanted " AND (s.end_ns >= ?1 OR connection NOT NULL)" \
	" AND s.first_ns < ?2"

int snapshot_each_busy_track(struct snapshot *snapshot, struct window window,
			     int (*visit)(void *context, const struct busy_track *track),
			     void *context)
{
	sqlite3_stmt *query = SNAPSHOT_QUERY_OF_SOURCES(snapshot, window, SELECT_TRACKS);
	int rc = 0;
	while (snapshot_row(snapshot, query, rc)) {
		struct busy_track track = {sqlite3_column_int64(query, 0),
					   db_unsigned(query, 1),
					   {db_unsigned(query, 2), db_unsigned(query, 3)},
					   {db_unsigned(query, 4), db_unsigned(query, 5)},
					   {db_unsigned(query, 6), db_unsigned(query, 7)}};
		rc = visit(context, &track);
	}
	return snapshot_result(snapshot, rc);
}

int snapshot_each_busy_row(struct snapshot *snapshot, const struct busy_track *track, bool hourly,
			   struct window window,
			   int (*visit)(void *context, const struct busy_row *row), void *context)
{
	uint64_t length_ns = hourly ? HOUR_NS : MINUTE_NS;
	sqlite3_stmt *query = DB_QUERY(
		snapshot_db(snapshot),
		"SELECT start_ns, minutes_gone_ns, data FROM periods CROSS JOIN busy ON period = id"
		" WHERE source = ? AND hourly = ? AND start_ns >= ? AND start_ns < ?"
		" AND device = ?",
		DB_INT(track->source), DB_INT(hourly),
		DB_INT(window.from_ns - window.from_ns % length_ns), DB_INT(window.until_ns),
		DB_INT(track->device));
	int rc = 0;
	while (snapshot_row(snapshot, query, rc)) {
		struct busy_row row = {{db_unsigned(query, 0), db_unsigned(query, 0) + length_ns},
				       db_unsigned(query, 1),
				       db_blob(snapshot_db(snapshot), query, 2)};
		rc = visit(context, &row);
	}
	return snapshot_result(snapshot, rc);
}

bool snapshot_has_busy_track(struct snapshot *snapshot, int64_t source, uint64_t device)
{
	return DB_VALUE(snapshot_db(snapshot),
			"SELECT 1 FROM busy_tracks WHERE source = ? AND device = ?", DB_INT(source),
			DB_INT(device));
}
