/* One answer's use of ClickHouse. The tables are described in clickhouse/tables.sql. */
#pragma once

#include "daemon/fleet/schema/fleet_tables.h"
#include "daemon/query/answer/answer.h"
#include "daemon/store/busy/intervals.h"

enum fleet_caveat {
#define CAVEAT(name, code, text) FLEET_CAVEAT_##name,
#include "daemon/fleet/query/caveats.def"
#undef CAVEAT
	FLEET_CAVEAT_COUNT
};

struct reading {
	struct answer *answer;
	struct clickhouse *server;
	struct fleet_retention retention;
	uint64_t now_ns;
	/* The statement that is being written. */
	struct buffer sql;
	/* The longest reply so far. */
	size_t reply_bytes;
	/* See nodes.h. */
	struct fleet_node *nodes;
	/* The hours of the window that are read as such, and the times that are read by the minute.
	 */
	struct intervals hours;
	struct intervals minutes;
	/* The keys of the sources that the answer rests on, with repeats. */
	struct buffer sources;
	struct caveat_note caveats[FLEET_CAVEAT_COUNT];
};

/* Checks the server, and looks at its nodes and holes. Call reading_end also if this fails. */
int reading_begin(struct reading *reading, struct answer *answer,
		  const struct clickhouse_settings *settings);
/* Completes the coverage unless `rc` is a failure, and releases the reading. */
int reading_end(struct reading *reading, int rc);

/* Adds to one of the fleet's own caveats. A count of zero changes nothing. */
void reading_note(struct reading *reading, enum fleet_caveat caveat, uint64_t count,
		  struct window window);
/* Notes the caveat once, unless the window is empty. */
void reading_note_window(struct reading *reading, enum fleet_caveat caveat, struct window window);

/* Takes one row from `rows`. Past their end it may see zeros, but its work is then dropped. */
typedef int row_visitor(void *context, struct cursor *rows);
/* Sends the statement, and visits the rows. A visitor may not send another. */
int reading_each_row(struct reading *reading, row_visitor *visit, void *context);
/* A text of a row, as one of the catalog's. NULL if it is empty. */
int reading_keep_text(struct reading *reading, struct cursor text, char **kept);

static inline struct window row_take_window(struct cursor *rows)
{
	uint64_t from_ns = row_take_number(rows);
	return (struct window){from_ns, row_take_number(rows)};
}

/* Two columns. ClickHouse's sum wraps around, and the second tells whether it has. */
#define SQL_SUM(column) "sum(" column "), sum(toFloat64(" column "))"

/* Takes those two. Like stats_sum, it stops at UINT64_MAX. */
static inline uint64_t row_take_sum(struct cursor *rows)
{
	uint64_t sum = row_take_number(rows);
	return row_take_real(rows) - (double)sum > 0x1p63 ? UINT64_MAX : sum;
}

/* The usage error for something that the fleet does not keep. */
int reading_refuse(struct answer *answer, const char *flag, const char *value);
