/* One pass over a virtual table, a batch of rows at a time. For the thread of its connection. */
#pragma once

#include "daemon/query/select/catalog.h"
#include "daemon/sql/host.h"

/* Every column of every table. Those before SQL_SOURCE_COLUMNS choose whole sources. */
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
	unsigned kinds;
	/* Rollups. */
	uint64_t period_ns;
};

/* One condition for each column that chooses sources. */
struct source_condition {
	bool given;
	int64_t number;
	char *text; /* NULL for a number */
};

/* A source, a record or a rollup. What it has not is NULL. */
struct scan_row {
	int64_t id;
	struct known_source *source;
	struct known_name *name;
	const struct known_device *device;
	uint64_t start_ns;
	/* A record is this row of the scan's block. */
	size_t record;
	struct rollup rollup;
	/* Sources. */
	uint64_t dropped;
	uint64_t invalid;
};

struct scan {
	const struct table_definition *table;
	struct snapshot *snapshot;
	struct selection selection;
	struct catalog catalog;
	/* Its bytes when it last had no names. */
	size_t nameless_bytes;
	struct failure failure;

	/* Set these before scan_start. They only save work: SQLite checks each row itself. */
	struct window window;
	struct source_condition conditions[SQL_SOURCE_COLUMNS];

	/* The sources, blocks or periods that are to be read. */
	struct scan_part *parts;
	size_t part_count;
	size_t part_capacity;
	size_t next_part;

	/* The rows of the part that was read last. The scan has ended once `row` is past them. */
	struct block block;
	struct scan_row *rows;
	size_t row_count;
	size_t row_capacity;
	size_t row;
};

/*
 * The store stands still from here until scan_close, which is needed after a failure too. *scan
 * must be all zeros and must not move. After any failure, scan->failure says why.
 */
int scan_open(struct scan *scan, sqlite3 *connection, const struct table_definition *table);
void scan_close(struct scan *scan);
void scan_clear_conditions(struct scan *scan);
/* Goes to the first row. May be called again, with other conditions. */
int scan_start(struct scan *scan);
int scan_next(struct scan *scan);

/* columns.c: gives SQLite a value of the current row. */
void scan_result(const struct scan *scan, enum sql_column column, sqlite3_context *context);
