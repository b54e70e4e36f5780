/* Sums up the table of recoveries. */
#include "daemon/store/read/read_recoveries.h"

#include <stdio.h>
#include <sys/param.h>

#include "daemon/store/read/reading.h"
#include "daemon/store/sqlite/rows.h"

int snapshot_recoveries(struct snapshot *snapshot, struct recoveries *recoveries)
{
	struct db *db = snapshot_db(snapshot);
	*recoveries = (struct recoveries){0};
	sqlite3_stmt *query = DB_QUERY(
		db, snapshot_sql(snapshot, 2,
				 "SELECT time_ns, loss, what FROM recoveries ORDER BY rowid",
				 SQL_NO_ROWS));
	while (db_row(db, query)) {
		uint64_t time_ns = recoveries->last_ns = db_unsigned(query, 0);
		const char *what = db_text(db, query, 2);
		snprintf(recoveries->what, sizeof(recoveries->what), "%s",
			 what && rows_text_is_sound(what) ? what : "was damaged");
		/* Answers say already that statistics from before then have expired. */
		if (time_ns <= snapshot->facts.expired_until_ns)
			continue;
		int loss = sqlite3_column_int(query, 1);
		if (loss != STORED_LOSS_NONE)
			recoveries->loss_ns = MAX(recoveries->loss_ns, time_ns);
		if (loss == STORED_LOSS_OF_ANY_SOURCE)
			recoveries->source_loss_ns = MAX(recoveries->source_loss_ns, time_ns);
	}
	return db->failure.code;
}
