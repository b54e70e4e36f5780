/* One answer's use of ClickHouse. The tables are described in daemon/fleet/schema/tables.sql. */
#pragma once

#include "daemon/fleet/schema/fleet_tables.h"
#include "daemon/query/answer/answer.h"
#include "daemon/store/busy/intervals.h"

enum fleet_caveat {
#define CAVEAT(name, code, text) FLEET_CAVEAT_##name,
#include "daemon/fleet/reading/caveats.def"
#undef CAVEAT
	FLEET_CAVEAT_COUNT
};

struct reading {
	struct answer *answer;
	struct clickhouse *server;
	struct fleet_retention retention;
	uint64_t now_ns;
	/* The statement that is being written. */
	struct select select;
	/* The longest reply so far. */
	size_t reply_bytes;
	/* A hash table of all nodes, sorted by name. nodes_read fills it. */
	struct fleet_node *nodes;
	/* times_plan divides the window into whole hours, and times that are read by the minute. */
	struct intervals hours;
	struct intervals minutes;
	/* times_plan sets this to the end of the last hours that have expired in the window, or 0.
	 */
	uint64_t expired_until_ns;
	/* job_rows_plan may list the selected jobs. It then knows the time that they span, too. */
	struct buffer job_keys;
	struct window job_reach;
	/* This counts the jobs' sources, and may count twice those that were sent again. */
	uint64_t job_sources;
	/* This is the first partition of the sources that has any of theirs, or else 0. */
	uint64_t job_era;
	/* The rollups come from their copy by job. */
	bool reads_copy;
	/* The keys of the sources that the answer rests on, with repeats. */
	struct buffer sources;
	struct caveat_note caveats[FLEET_CAVEAT_COUNT];
};

/* Checks the server, and looks at its nodes and holes. Call reading_end also if this fails. */
int reading_begin(struct reading *reading, struct answer *answer,
		  const struct clickhouse_settings *settings);
/* Begins an answer whose coverage is not used, and so only checks the server. */
int reading_begin_without_nodes(struct reading *reading, struct answer *answer,
				const struct clickhouse_settings *settings);
/* Completes the coverage unless `rc` is a failure, and releases the reading. */
int reading_end(struct reading *reading, int rc);

/* Adds to one of the fleet's own caveats. A count of zero changes nothing. */
void reading_note(struct reading *reading, enum fleet_caveat caveat, uint64_t count,
		  struct window window);
/* Notes the caveat once, unless the window is empty. */
void reading_note_window(struct reading *reading, enum fleet_caveat caveat, struct window window);

/* Reads the current row, and returns 0 to go on or a negative errno to stop. */
typedef int row_visitor(void *context, struct result *row);
/* Sends the statement, and visits the rows. A visitor may not send another. */
int reading_each_row(struct reading *reading, row_visitor *visit, void *context);
/*
 * Does the same, but may take the rows from an earlier request of the same command. So it is not
 * for a statement that tells what the statistics lack, such as those on losses and on holes.
 */
int reading_each_shared_row(struct reading *reading, row_visitor *visit, void *context);
/* Returns whether the asker uses the answer's coverage. */
static inline bool reading_needs_coverage(const struct reading *reading)
{
	const Kprof__Request *request = reading->answer->request;
	return request->command_case != KPROF__REQUEST__COMMAND_QUERY ||
	       !request->query->no_coverage;
}
/* Copies a text into the answer's catalog, which owns *kept. An empty text gives NULL. */
int reading_keep_text(struct reading *reading, struct cursor text, char **kept);

/* Takes two numbers from an array or a pair, as the start and the end of a window. */
static inline struct window row_take_window(struct cursor *numbers)
{
	uint64_t from_ns = row_take_number(numbers);
	return (struct window){from_ns, row_take_number(numbers)};
}

/* Reads a column of type SQL_PAIR as a window. */
static inline struct window result_window(struct result *row, const char *name)
{
	struct cursor pair = result_value(row, name, SQL_PAIR);
	return row_take_window(&pair);
}

/* Selects a sum twice. ClickHouse's integer sum wraps around, and the second tells if it has. */
static inline void select_sum(struct select *select, const char *name, const char *expression)
{
	select_value(select, name, SQL_PAIR, "sum(%s), sum(toFloat64(%s))", expression, expression);
}

/* Reads what select_sum selected. Like stats_sum, it stops at UINT64_MAX. */
static inline uint64_t result_sum(struct result *row, const char *name)
{
	struct cursor pair = result_value(row, name, SQL_PAIR);
	uint64_t sum = row_take_number(&pair);
	return row_take_real(&pair) - (double)sum > 0x1p63 ? UINT64_MAX : sum;
}

/* Fails the answer with -EREMOTE, saying that the flag needs records which the fleet lacks. */
int reading_refuse(struct answer *answer, const char *flag, const char *value);
