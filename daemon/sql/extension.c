/* The loadable SQLite extension: its virtual tables, as SQLite calls them, and its functions. */
#include <errno.h>
#include <math.h>
#include <sys/param.h>

#include "daemon/sql/scan.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"

SQLITE_EXTENSION_INIT1

#define MIN_SQLITE_VERSION 3031000
#define KIND(kind) KIND_BIT(KPROF__KIND__KIND_##kind)
#define COLUMNS(...) ((const enum sql_column[]){__VA_ARGS__, SQL_COLUMN_COUNT})
#define OF_SOURCE SQL_SOURCE_ID, SQL_JOB, SQL_RANK, SQL_HOST, SQL_PID, SQL_UID
#define OF_GPU SQL_GPU, SQL_GPU_UUID, SQL_GPU_NAME
#define TIMES SQL_START, SQL_DURATION, SQL_END
#define ROLLUP_COLUMNS                                                                             \
	COLUMNS(SQL_START, SQL_NAME, SQL_SHORT_NAME, SQL_KERNEL_ID, SQL_CLASS, SQL_KIND,           \
		SQL_CATEGORY, SQL_CALLS, SQL_TOTAL, SQL_MIN, SQL_MAX, SQL_SELF, SQL_BYTES, OF_GPU, \
		OF_SOURCE, SQL_STATISTICS)
#define STEP_COLUMN(id, name) SQL_STEP_METRIC + STEP_##id,
#define STEP_ROLLUP_COLUMNS                                                      \
	COLUMNS(SQL_START, SQL_FOUND_BY, SQL_CALLS, SQL_TOTAL, SQL_MIN, SQL_MAX, \
		STEP_METRICS(STEP_COLUMN) OF_GPU, OF_SOURCE, SQL_STATISTICS)
#define COLLECTIVE_ROLLUP_COLUMNS                                                          \
	COLUMNS(SQL_START, SQL_COMMUNICATOR, SQL_OPERATION, SQL_CALLS, SQL_TOTAL, SQL_MIN, \
		SQL_MAX, SQL_BYTES, OF_GPU, OF_SOURCE, SQL_STATISTICS)

static const struct table_definition tables[] = {
	{"kernel_records", TABLE_OF_RECORDS,
	 COLUMNS(SQL_NAME, SQL_SHORT_NAME, SQL_KERNEL_ID, SQL_CLASS, TIMES, OF_GPU, SQL_STREAM,
		 SQL_CORRELATION, SQL_GRAPH, SQL_GRID_X, SQL_GRID_Y, SQL_GRID_Z, SQL_BLOCK_X,
		 SQL_BLOCK_Y, SQL_BLOCK_Z, SQL_REGISTERS, SQL_SHARED, SQL_STATIC_SHARED,
		 SQL_OCCUPANCY, SQL_METRICS, OF_SOURCE),
	 .kinds = KIND(KERNEL)},
	{"copy_records", TABLE_OF_RECORDS,
	 COLUMNS(SQL_NAME, SQL_KIND, TIMES, SQL_BYTES, OF_GPU, SQL_STREAM, SQL_CORRELATION,
		 SQL_GRAPH, SQL_METRICS, OF_SOURCE),
	 .kinds = KIND(MEMCPY) | KIND(MEMSET)},
	{"range_records", TABLE_OF_RECORDS,
	 COLUMNS(SQL_NAME, SQL_CATEGORY, TIMES, SQL_SELF, SQL_THREAD, SQL_DEPTH, SQL_METRICS,
		 OF_SOURCE),
	 .kinds = KIND(RANGE)},
	{"launch_records", TABLE_OF_RECORDS,
	 COLUMNS(SQL_NAME, TIMES, SQL_THREAD, SQL_CORRELATION, OF_SOURCE), .kinds = KIND(LAUNCH)},
	{"sync_records", TABLE_OF_RECORDS, COLUMNS(SQL_NAME, TIMES, SQL_THREAD, OF_SOURCE),
	 .kinds = KIND(SYNC)},
	{"minute_rollups", TABLE_OF_ROLLUPS, ROLLUP_COLUMNS, KINDS_TRACED, .period_ns = MINUTE_NS},
	{"hour_rollups", TABLE_OF_ROLLUPS, ROLLUP_COLUMNS, KINDS_TRACED, .period_ns = HOUR_NS},
	{"step_records", TABLE_OF_RECORDS,
	 COLUMNS(SQL_FOUND_BY, TIMES, STEP_METRICS(STEP_COLUMN) OF_GPU, OF_SOURCE),
	 .kinds = KIND(STEP)},
	{"step_minutes", TABLE_OF_ROLLUPS, STEP_ROLLUP_COLUMNS, KIND(STEP), .period_ns = MINUTE_NS},
	{"step_hours", TABLE_OF_ROLLUPS, STEP_ROLLUP_COLUMNS, KIND(STEP), .period_ns = HOUR_NS},
	{"collective_records", TABLE_OF_RECORDS,
	 COLUMNS(SQL_COMMUNICATOR, SQL_OPERATION, SQL_BYTES, SQL_RANKS, SQL_SEQUENCE,
		 SQL_JOINED_CALLS, TIMES, OF_GPU, SQL_STREAM, OF_SOURCE),
	 .kinds = KIND(COLLECTIVE)},
	{"collective_minutes", TABLE_OF_ROLLUPS, COLLECTIVE_ROLLUP_COLUMNS, KIND(COLLECTIVE),
	 .period_ns = MINUTE_NS},
	{"collective_hours", TABLE_OF_ROLLUPS, COLLECTIVE_ROLLUP_COLUMNS, KIND(COLLECTIVE),
	 .period_ns = HOUR_NS},
	{"record_sources", TABLE_OF_SOURCES,
	 .columns = COLUMNS(OF_SOURCE, SQL_PROGRAM, SQL_LABELS, SQL_IMPORTED, SQL_FINISHED,
			    SQL_RECORDS, SQL_DROPPED, SQL_INVALID)},
};

struct table {
	sqlite3_vtab base;
	sqlite3 *connection;
	const struct table_definition *definition;
	size_t column_count;
	enum sql_column columns[SQL_COLUMN_COUNT];
};

struct table_cursor {
	sqlite3_vtab_cursor base;
	struct scan scan;
};

static void add_column(struct table *table, enum sql_column column)
{
	for (size_t i = 0; i < table->column_count; i++)
		if (table->columns[i] == column)
			return;
	table->columns[table->column_count++] = column;
}

/* The released columns come first, so that SELECT * finds them in their places. */
static void list_columns(struct table *table)
{
	const struct table_definition *definition = table->definition;
	for (const enum sql_column *column = definition->columns; *column != SQL_COLUMN_COUNT;
	     column++)
		add_column(table, *column);
	for (int tag = 0; definition->subject == TABLE_OF_RECORDS && tag < COLUMN_COUNT; tag++)
		if (record_columns[tag].optional && record_columns[tag].kinds & definition->kinds)
			add_column(table, SQL_STORED + tag);
	add_column(table, SQL_NAMESPACE);
	add_column(table, SQL_ARRAY_JOB);
	add_column(table, SQL_ARRAY_TASK);
}

static int declare_table(const struct table *table)
{
	sqlite3_str *text = sqlite3_str_new(table->connection);
	for (size_t i = 0; i < table->column_count; i++) {
		const struct column_definition *column = &column_definitions[table->columns[i]];
		sqlite3_str_appendf(text, "%s%s %s", i ? ", " : "CREATE TABLE x (", column->name,
				    column->type);
	}
	sqlite3_str_appendall(text, ")");
	char *schema = sqlite3_str_finish(text);
	int result = schema ? sqlite3_declare_vtab(table->connection, schema) : SQLITE_NOMEM;
	sqlite3_free(schema);
	return result;
}

static int connect_table(sqlite3 *connection, void *context, int count, const char *const *words,
			 sqlite3_vtab **out, char **error)
{
	(void)count, (void)words, (void)error;
	struct table *table = malloc(sizeof(*table));
	if (!table)
		return SQLITE_NOMEM;
	*table = (struct table){.connection = connection, .definition = context};
	list_columns(table);
	int result = declare_table(table);
	if (result == SQLITE_OK)
		*out = &table->base;
	else
		free(table);
	return result;
}

static int disconnect_table(sqlite3_vtab *table)
{
	free(table);
	return SQLITE_OK;
}

/* A plan is two letters for each condition that it uses: the column, and then one of these. */
enum bound {
	BOUND_NONE,
	BOUND_EQUAL = 'e',
	BOUND_FROM = 'f',
	BOUND_ABOVE = 'a',
	BOUND_UP_TO = 'u',
	BOUND_BELOW = 'b',
};

#define PLAN_FIRST_COLUMN '0'
_Static_assert(PLAN_FIRST_COLUMN + SQL_COLUMN_COUNT < 128, "a column fits one character of a plan");

static enum bound bound_of(enum sql_column column, unsigned char comparison)
{
	/* A record starts no later than it ends, but may start at any time before. */
	bool upper = column == SQL_START || column == SQL_END;
	switch (comparison) {
	case SQLITE_INDEX_CONSTRAINT_EQ:
		return column == SQL_START || column < SQL_SOURCE_COLUMNS ? BOUND_EQUAL
									  : BOUND_NONE;
	case SQLITE_INDEX_CONSTRAINT_GE:
		return column == SQL_START ? BOUND_FROM : BOUND_NONE;
	case SQLITE_INDEX_CONSTRAINT_GT:
		return column == SQL_START ? BOUND_ABOVE : BOUND_NONE;
	case SQLITE_INDEX_CONSTRAINT_LE:
		return upper ? BOUND_UP_TO : BOUND_NONE;
	case SQLITE_INDEX_CONSTRAINT_LT:
		return upper ? BOUND_BELOW : BOUND_NONE;
	default:
		return BOUND_NONE;
	}
}

static int plan_scan(sqlite3_vtab *base, sqlite3_index_info *info)
{
	const struct table *table = (struct table *)base;
	char *plan = sqlite3_malloc(2 * info->nConstraint + 1);
	if (!plan)
		return SQLITE_NOMEM;
	info->idxStr = plan;
	info->needToFreeIdxStr = true;
	double rows = table->definition->subject == TABLE_OF_SOURCES ? 100 : 1e8;
	for (int i = 0, used = 0; i < info->nConstraint; i++) {
		const struct sqlite3_index_constraint *condition = &info->aConstraint[i];
		if (!condition->usable || condition->iColumn < 0)
			continue;
		enum sql_column column = table->columns[condition->iColumn];
		enum bound bound = bound_of(column, condition->op);
		if (!bound || sqlite3_stricmp(sqlite3_vtab_collation(info, i), "BINARY") != 0)
			continue;
		info->aConstraintUsage[i].argvIndex = ++used;
		*plan++ = (char)(PLAN_FIRST_COLUMN + column);
		*plan++ = (char)bound;
		rows = fmax(1, rows / (bound == BOUND_EQUAL ? 100 : 10));
	}
	*plan = '\0';
	info->estimatedCost = rows;
	info->estimatedRows = (int64_t)rows;
	return SQLITE_OK;
}

static int sqlite_status_of(struct table_cursor *cursor, int rc)
{
	if (rc == 0)
		return SQLITE_OK;
	sqlite3_vtab *table = cursor->base.pVtab;
	sqlite3_free(table->zErrMsg);
	table->zErrMsg = sqlite3_mprintf("kprof: %s", cursor->scan.failure.message);
	switch (rc) {
	case -ENOMEM:
		return SQLITE_NOMEM;
	case -ECANCELED:
		return SQLITE_INTERRUPT;
	case -EBUSY:
		return SQLITE_BUSY;
	default:
		return SQLITE_ERROR;
	}
}

static int close_cursor(sqlite3_vtab_cursor *cursor)
{
	scan_close(&((struct table_cursor *)cursor)->scan);
	free(cursor);
	return SQLITE_OK;
}

static int open_cursor(sqlite3_vtab *base, sqlite3_vtab_cursor **out)
{
	const struct table *table = (struct table *)base;
	struct table_cursor *cursor = calloc(1, sizeof(*cursor));
	if (!cursor)
		return SQLITE_NOMEM;
	cursor->base.pVtab = base;
	int result = sqlite_status_of(
		cursor, scan_open(&cursor->scan, table->connection, table->definition));
	if (result == SQLITE_OK)
		*out = &cursor->base;
	else
		close_cursor(&cursor->base);
	return result;
}

/* A value of another type narrows nothing: how it compares is left to SQLite. */
static void narrow_window(struct scan *scan, enum bound bound, sqlite3_value *value)
{
	int type = sqlite3_value_type(value);
	if (type != SQLITE_INTEGER && type != SQLITE_FLOAT)
		return;
	/* A real is rounded towards zero, so only an integer excludes its own value. */
	bool whole = type == SQLITE_INTEGER;
	int64_t time_ns = MAX(-1, MIN(sqlite3_value_int64(value), INT64_MAX - 1));
	struct window window = WINDOW_ALL;
	if (bound != BOUND_UP_TO && bound != BOUND_BELOW)
		window.from_ns = (uint64_t)MAX(0, time_ns + (whole && bound == BOUND_ABOVE));
	if (bound != BOUND_FROM && bound != BOUND_ABOVE)
		window.until_ns = (uint64_t)MAX(0, time_ns + !(whole && bound == BOUND_BELOW));
	scan->window = window_overlap(scan->window, window);
}

static int narrow_sources(struct scan *scan, enum sql_column column, sqlite3_value *value)
{
	struct source_condition *condition = &scan->conditions[column];
	bool text = sqlite3_value_type(value) == SQLITE_TEXT &&
		    (column == SQL_JOB || column == SQL_HOST);
	if (condition->given || !(text || sqlite3_value_type(value) == SQLITE_INTEGER))
		return SQLITE_OK;
	const char *wanted = text ? (const char *)sqlite3_value_text(value) : NULL;
	*condition = (struct source_condition){.given = true,
					       .number = text ? 0 : sqlite3_value_int64(value),
					       .text = wanted ? strdup(wanted) : NULL};
	return text && !condition->text ? SQLITE_NOMEM : SQLITE_OK;
}

static int start_scan(sqlite3_vtab_cursor *base, int number, const char *plan, int count,
		      sqlite3_value **values)
{
	(void)number;
	struct table_cursor *cursor = (struct table_cursor *)base;
	scan_clear_conditions(&cursor->scan);
	for (int i = 0; i < count; i++, plan += 2) {
		enum sql_column column = plan[0] - PLAN_FIRST_COLUMN;
		if (column >= SQL_SOURCE_COLUMNS)
			narrow_window(&cursor->scan, plan[1], values[i]);
		else if (narrow_sources(&cursor->scan, column, values[i]) != SQLITE_OK)
			return SQLITE_NOMEM;
	}
	return sqlite_status_of(cursor, scan_start(&cursor->scan));
}

static int next_row(sqlite3_vtab_cursor *base)
{
	struct table_cursor *cursor = (struct table_cursor *)base;
	return sqlite_status_of(cursor, scan_next(&cursor->scan));
}

static int has_ended(sqlite3_vtab_cursor *cursor)
{
	const struct scan *scan = &((struct table_cursor *)cursor)->scan;
	return scan->row >= scan->row_count;
}

static int read_column(sqlite3_vtab_cursor *cursor, sqlite3_context *context, int index)
{
	const struct scan *scan = &((struct table_cursor *)cursor)->scan;
	scan_result(scan, ((struct table *)cursor->pVtab)->columns[index], context);
	return SQLITE_OK;
}

static int read_row_id(sqlite3_vtab_cursor *cursor, sqlite3_int64 *id)
{
	const struct scan *scan = &((struct table_cursor *)cursor)->scan;
	*id = scan->rows[scan->row].id;
	return SQLITE_OK;
}

/* Without xCreate, each table exists under its own name, and nothing is written to the file. */
static const sqlite3_module module = {
	.xConnect = connect_table,
	.xBestIndex = plan_scan,
	.xDisconnect = disconnect_table,
	.xOpen = open_cursor,
	.xClose = close_cursor,
	.xFilter = start_scan,
	.xNext = next_row,
	.xEof = has_ended,
	.xColumn = read_column,
	.xRowid = read_row_id,
};

struct merging {
	struct stats stats;
	double percent;
	bool failed;
};

static int merge_statistics(struct stats *into, sqlite3_value *value)
{
	if (sqlite3_value_type(value) != SQLITE_BLOB)
		return sqlite3_value_type(value) == SQLITE_NULL ? 0 : -EBADMSG;
	struct cursor in = {.data = sqlite3_value_blob(value)};
	in.remaining = (size_t)sqlite3_value_bytes(value);
	struct rollup rollup;
	int rc = rollup_decode(in, 0, &rollup);
	if (rc == 0)
		rc = stats_merge(into, &rollup.stats);
	rollup_release(&rollup);
	return rc;
}

static void merge_step(sqlite3_context *context, int count, sqlite3_value **values)
{
	struct merging *merging = sqlite3_aggregate_context(context, sizeof(*merging));
	int rc = merging ? merge_statistics(&merging->stats, values[0]) : -ENOMEM;
	if (rc == 0 && count > 1) {
		int type = sqlite3_value_numeric_type(values[1]);
		merging->percent = sqlite3_value_double(values[1]);
		if ((type != SQLITE_INTEGER && type != SQLITE_FLOAT) || merging->percent < 0 ||
		    merging->percent > 100)
			rc = -ERANGE;
	}
	if (rc == -ENOMEM)
		sqlite3_result_error_nomem(context);
	else if (rc < 0)
		sqlite3_result_error(context,
				     rc == -ERANGE ? "kprof: a percentile is a number from 0 to 100"
						   : "kprof: this function takes the statistics "
						     "column of minute_rollups or hour_rollups",
				     -1);
	if (merging)
		merging->failed |= rc < 0;
}

/* Counts in millionths of a percent, so that 99.9% of 1,000 is 999 and not one more. */
static uint64_t percentile_of(const struct merging *merging)
{
	const uint64_t whole = 100000000;
	uint64_t count = merging->stats.count;
	uint64_t share = (uint64_t)llround(merging->percent * 1e6);
	return stats_at_rank_ns(&merging->stats,
				count / whole * share +
					(count % whole * share + whole - 1) / whole);
}

static uint64_t stddev_of(const struct merging *merging)
{
	return stats_stddev_ns(&merging->stats);
}

static const struct aggregate {
	const char *name;
	int argument_count;
	uint64_t (*duration_ns)(const struct merging *merging);
} aggregates[] = {
	{"kprof_percentile", 2, percentile_of},
	{"kprof_stddev", 1, stddev_of},
};

static void merge_final(sqlite3_context *context)
{
	const struct aggregate *aggregate = sqlite3_user_data(context);
	struct merging *merging = sqlite3_aggregate_context(context, 0);
	if (merging && !merging->failed && merging->stats.count)
		sqlite3_result_int64(context, (int64_t)aggregate->duration_ns(merging));
	if (merging)
		stats_release(&merging->stats);
}

__attribute__((visibility("default"))) int sqlite3_extension_init(sqlite3 *connection, char **error,
								  const sqlite3_api_routines *api);

int sqlite3_extension_init(sqlite3 *connection, char **error, const sqlite3_api_routines *api)
{
	SQLITE_EXTENSION_INIT2(api);
	if (sqlite3_libversion_number() < MIN_SQLITE_VERSION) {
		*error = sqlite3_mprintf("kprof needs SQLite 3.31 or later, and this is %s",
					 sqlite3_libversion());
		return SQLITE_ERROR;
	}
	int result = SQLITE_OK;
	for (size_t i = 0; result == SQLITE_OK && i < ARRAY_LENGTH(tables); i++)
		result = sqlite3_create_module(connection, tables[i].name, &module,
					       (void *)&tables[i]);
	for (size_t i = 0; result == SQLITE_OK && i < ARRAY_LENGTH(aggregates); i++)
		result = sqlite3_create_function(
			connection, aggregates[i].name, aggregates[i].argument_count,
			SQLITE_UTF8 | SQLITE_DETERMINISTIC, (void *)&aggregates[i], NULL,
			merge_step, merge_final);
	return result;
}
