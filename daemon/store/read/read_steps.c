/* Reads the tracks that have records which are in no step yet, or came too late for one. */
#include "daemon/store/read/read_steps.h"

#include "daemon/store/read/reading.h"

#define SELECT_SHORTFALLS(is_wanted)                                                      \
	"SELECT source, max(until_ns, coalesce(first_ns, 0)), (newest_ns + 1) * pending," \
	" late_records, late_from_ns, late_until_ns FROM step_tracks"                     \
	" CROSS JOIN sources ON id = source WHERE source " is_wanted                      \
	" AND (pending OR late_records)"

int snapshot_each_step_shortfall(struct snapshot *snapshot, uint64_t since_ns,
				 int (*visit)(void *context,
					      const struct step_shortfall *shortfall),
				 void *context)
{
	struct window window = {since_ns, INT64_MAX};
	sqlite3_stmt *query =
		snapshot->version >= 2
			? SNAPSHOT_QUERY_OF_SOURCES(snapshot, window, SELECT_SHORTFALLS)
			: DB_QUERY(snapshot_db(snapshot),
				   "SELECT source, first_ns, end_ns, 0, 0, 0 FROM busy_tracks");
	int rc = 0;
	while (snapshot_row(snapshot, query, rc))
		rc = visit(context, &(struct step_shortfall){
					    sqlite3_column_int64(query, 0),
					    {db_unsigned(query, 1), db_unsigned(query, 2)},
					    db_unsigned(query, 3),
					    {db_unsigned(query, 4), db_unsigned(query, 5)}});
	return snapshot_result(snapshot, rc);
}
