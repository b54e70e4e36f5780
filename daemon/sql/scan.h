/*
 * One pass over a virtual table. It plans which sources, blocks or periods to read, and then holds
 * the rows of one such part at a time. Only the thread of its SQLite connection may use it.
 */
#pragma once

#include "daemon/query/select/catalog.h"
#include "daemon/sql/host.h"
#include "proto/model/steps.h"

/* These are the columns of all tables. Those before SQL_SOURCE_COLUMNS select whole sources. */
enum sql_column {
	SQL_SOURCE_ID,
	SQL_JOB,
	SQL_RANK,
	SQL_HOST,
	SQL_PID,
	SQL_UID,
	SQL_SOURCE_COLUMNS,
	SQL_PROGRAM = SQL_SOURCE_COLUMNS,
	SQL_LABELS,
	SQL_NAMESPACE,
	SQL_ARRAY_JOB,
	SQL_ARRAY_TASK,
	SQL_IMPORTED,
	SQL_FINISHED,
	SQL_RECORDS,
	SQL_DROPPED,
	SQL_INVALID,

	SQL_KERNEL_ID,
	SQL_NAME,
	SQL_SHORT_NAME,
	SQL_CLASS,
	SQL_KIND,
	SQL_CATEGORY,
	SQL_GPU,
	SQL_GPU_UUID,
	SQL_GPU_NAME,

	SQL_END,
	SQL_METRICS,

	SQL_GRID_X,
	SQL_GRID_Y,
	SQL_GRID_Z,
	SQL_BLOCK_X,
	SQL_BLOCK_Y,
	SQL_BLOCK_Z,
	SQL_REGISTERS,
	SQL_SHARED,
	SQL_STATIC_SHARED,
	SQL_OCCUPANCY,

	SQL_CALLS,
	SQL_TOTAL,
	SQL_MIN,
	SQL_MAX,
	SQL_STATISTICS,

	SQL_COMMUNICATOR,
	SQL_OPERATION,
	SQL_FOUND_BY,

	/* The columns from here to SQL_LAST_STEP_METRIC hold the metrics of their names. */
	SQL_RANKS,
	SQL_SEQUENCE,
	SQL_JOINED_CALLS,
	/* Each row of STEP_METRICS follows, at SQL_STEP_METRIC plus its number. */
	SQL_STEP_METRIC,
	SQL_LAST_STEP_METRIC = SQL_STEP_METRIC + STEP_METRIC_COUNT - 1,

	/* Each row of RECORD_COLUMNS follows as SQL_<id>, at SQL_STORED plus its tag. */
	SQL_STORED,
#define SQL_OF_COLUMN(id, tag, ...) SQL_##id = SQL_STORED + (tag),
	RECORD_COLUMNS(SQL_OF_COLUMN)
#undef SQL_OF_COLUMN
	SQL_COLUMN_COUNT = SQL_STORED + COLUMN_COUNT
};

struct column_definition {
	const char *name;
	const char *type;
};

extern const struct column_definition column_definitions[SQL_COLUMN_COUNT];

enum table_subject {
	TABLE_OF_SOURCES,
	TABLE_OF_RECORDS,
	TABLE_OF_ROLLUPS,
};

struct table_definition {
	const char *name;
	enum table_subject subject;
	/*
	 * These are the columns of release 0.1.0, in their order, and then SQL_COLUMN_COUNT. In a
	 * table of records, the other optional columns that its kinds have come after them.
	 */
	const enum sql_column *columns;
	/* It shows the records or rollups of this set of kinds. */
	uint64_t kinds;
	/* In a table of rollups, this is the length of a period. */
	uint64_t period_ns;
};

/* This is an equality that SQLite has passed for a column that selects sources. */
struct source_condition {
	bool given;
	int64_t number;
	/* This is NULL if the value is a number. */
	char *text;
};

/* A row is a source, a record or a rollup. The pointers that do not apply to it are NULL. */
struct scan_row {
	int64_t id;
	struct known_source *source;
	struct known_name *name;
	const struct known_device *device;
	uint64_t start_ns;
	/* For a record, this is its row in the scan's block. */
	size_t record;
	struct rollup rollup;
	/* For a source, these count its lost records. */
	uint64_t dropped;
	uint64_t invalid;
};

struct scan {
	const struct table_definition *table;
	struct snapshot *snapshot;
	struct selection selection;
	struct catalog catalog;
	/* This was the catalog's size when it last had no names. */
	size_t nameless_bytes;
	struct failure failure;

	/*
	 * The caller sets these before scan_start. They only save time, since SQLite checks each
	 * row itself.
	 */
	struct window window;
	struct source_condition conditions[SQL_SOURCE_COLUMNS];

	/* These are the sources, blocks or periods that are to be read. */
	struct scan_part *parts;
	size_t part_count;
	size_t part_capacity;
	size_t next_part;

	/*
	 * These hold the rows of the part that was read last. The scan has ended once `row` is past
	 * them.
	 */
	struct block block;
	struct scan_row *rows;
	size_t row_count;
	size_t row_capacity;
	size_t row;
};

/*
 * Takes a snapshot of the store, which lasts until scan_close. *scan must be all zeros and must not
 * move, and it needs scan_close even after a failure. Returns 0, or a negative errno that
 * scan->failure explains.
 */
int scan_open(struct scan *scan, sqlite3 *connection, const struct table_definition *table);
void scan_close(struct scan *scan);
/* Resets the window and the conditions, so that they select everything. */
void scan_clear_conditions(struct scan *scan);
/*
 * Goes to the first row. It may be called again with other conditions. Returns 0, or a negative
 * errno that scan->failure explains.
 */
int scan_start(struct scan *scan);
/* Goes to the next row. Returns 0, or a negative errno that scan->failure explains. */
int scan_next(struct scan *scan);

/* Gives SQLite one column's value in the current row. */
void scan_result(const struct scan *scan, enum sql_column column, sqlite3_context *context);
