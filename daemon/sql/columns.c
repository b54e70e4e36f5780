/*
 * Defines the names of the virtual tables' columns, and gives their values. docs/reference/sql.md
 * is the contract.
 */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "daemon/occupancy/occupancy.h"
#include "daemon/sql/scan.h"
#include "proto/model/collectives.h"
#include "proto/util/json_string.h"
#include "proto/util/text.h"
#include "proto/util/text_buffer.h"

#define STEP_DEFINITION(id, name) [SQL_STEP_METRIC + STEP_##id] = {name, "INTEGER"},
#define STORED_DEFINITION(id, tag, name, ...) [SQL_##id] = {#name, "INTEGER"},

const struct column_definition column_definitions[SQL_COLUMN_COUNT] = {
	[SQL_SOURCE_ID] = {"source_id", "INTEGER"},
	[SQL_JOB] = {"job", "TEXT"},
	[SQL_RANK] = {"rank", "INTEGER"},
	[SQL_HOST] = {"host", "TEXT"},
	[SQL_PID] = {"pid", "INTEGER"},
	[SQL_UID] = {"uid", "INTEGER"},
	[SQL_PROGRAM] = {"program", "TEXT"},
	[SQL_LABELS] = {"labels", "TEXT"},
	[SQL_NAMESPACE] = {"namespace", "TEXT"},
	[SQL_ARRAY_JOB] = {"array_job", "TEXT"},
	[SQL_ARRAY_TASK] = {"array_task", "INTEGER"},
	[SQL_IMPORTED] = {"imported", "INTEGER"},
	[SQL_FINISHED] = {"finished", "INTEGER"},
	[SQL_RECORDS] = {"records", "INTEGER"},
	[SQL_DROPPED] = {"dropped", "INTEGER"},
	[SQL_INVALID] = {"invalid", "INTEGER"},

	[SQL_KERNEL_ID] = {"kernel_id", "TEXT"},
	[SQL_NAME] = {"name", "TEXT"},
	[SQL_SHORT_NAME] = {"short_name", "TEXT"},
	[SQL_CLASS] = {"class", "TEXT"},
	[SQL_KIND] = {"kind", "TEXT"},
	[SQL_CATEGORY] = {"category", "TEXT"},
	[SQL_GPU] = {"gpu", "INTEGER"},
	[SQL_GPU_UUID] = {"gpu_uuid", "TEXT"},
	[SQL_GPU_NAME] = {"gpu_name", "TEXT"},

	[SQL_END] = {"end_ns", "INTEGER"},
	[SQL_METRICS] = {"metrics", "TEXT"},

	[SQL_GRID_X] = {"grid_x", "INTEGER"},
	[SQL_GRID_Y] = {"grid_y", "INTEGER"},
	[SQL_GRID_Z] = {"grid_z", "INTEGER"},
	[SQL_BLOCK_X] = {"block_x", "INTEGER"},
	[SQL_BLOCK_Y] = {"block_y", "INTEGER"},
	[SQL_BLOCK_Z] = {"block_z", "INTEGER"},
	[SQL_REGISTERS] = {"registers", "INTEGER"},
	[SQL_SHARED] = {"shared_bytes", "INTEGER"},
	[SQL_STATIC_SHARED] = {"static_shared_bytes", "INTEGER"},
	[SQL_OCCUPANCY] = {"occupancy", "REAL"},

	[SQL_CALLS] = {"count", "INTEGER"},
	[SQL_TOTAL] = {"total_ns", "INTEGER"},
	[SQL_MIN] = {"min_ns", "INTEGER"},
	[SQL_MAX] = {"max_ns", "INTEGER"},
	[SQL_STATISTICS] = {"statistics", "BLOB"},
	[SQL_COMMUNICATOR] = {"communicator", "TEXT"},
	[SQL_OPERATION] = {"operation", "TEXT"},
	[SQL_RANKS] = {COLLECTIVE_RANKS, "INTEGER"},
	[SQL_SEQUENCE] = {COLLECTIVE_SEQUENCE, "INTEGER"},
	[SQL_JOINED_CALLS] = {COLLECTIVE_CALLS, "INTEGER"},
	[SQL_FOUND_BY] = {"found_by", "TEXT"},

	STEP_METRICS(STEP_DEFINITION) RECORD_COLUMNS(STORED_DEFINITION)};

/* A result that is not set is NULL. */
static void result_if(sqlite3_context *context, bool known, uint64_t number)
{
	if (known)
		sqlite3_result_int64(context, (int64_t)number);
}

/* A sum that is too large for SQLite's integers must not turn negative. */
static void result_sum(sqlite3_context *context, bool known, uint64_t sum)
{
	if (known && sum > INT64_MAX)
		sqlite3_result_double(context, (double)sum);
	else
		result_if(context, known, sum);
}

/* The text is copied, since SQLite may keep a value for longer than its cursor. */
static void result_text(sqlite3_context *context, const char *text)
{
	sqlite3_result_text(context, text, -1, SQLITE_TRANSIENT);
}

/* Queries may compare these columns as text, so quotes and backslashes keep their \uNNNN form. */
static bool is_quote_or_backslash(uint32_t code)
{
	return code == '"' || code == '\\';
}

static void append_json_key(struct buffer *json, const char *key)
{
	text_append(json, json->length ? "," : "{");
	json_string_append(json, key, is_quote_or_backslash);
	text_append(json, ":");
}

/* Closes the object, makes it the result and releases `json`. An object with no member is NULL. */
static void result_json(sqlite3_context *context, struct buffer *json)
{
	if (json->length)
		text_append(json, "}");
	const char *text = json->length ? text_finish(json) : NULL;
	if (json->failed)
		sqlite3_result_error_nomem(context);
	else
		result_text(context, text);
	buffer_release(json);
}

static void result_labels(sqlite3_context *context, const Kprof__Source *source)
{
	struct buffer json = {0};
	for (size_t i = 0; i < source->n_labels; i++) {
		append_json_key(&json, source->labels[i]->key);
		json_string_append(&json, source->labels[i]->value, is_quote_or_backslash);
	}
	result_json(context, &json);
}

static void result_metrics(sqlite3_context *context, const struct records *records, size_t record)
{
	struct buffer json = {0};
	for (size_t i = 0; i < records->metric_count; i++) {
		double value;
		memcpy(&value, &records->metrics[i].values[record], sizeof(value));
		if (!isfinite(value))
			continue;
		append_json_key(&json, records->metrics[i].name);
		char number[32];
		text_append(&json, sqlite3_snprintf(sizeof(number), number, "%!.17g", value));
	}
	result_json(context, &json);
}

static void result_array_task(sqlite3_context *context, const char *text)
{
	uint64_t task;
	if (text && text_parse_unsigned(text, UINT32_MAX, &task) == 0)
		result_if(context, true, task);
}

static void result_of_source(const struct scan_row *row, enum sql_column column,
			     sqlite3_context *context)
{
	const struct stored_source *stored = &row->source->stored;
	const Kprof__Source *source = stored->identity;
	switch (column) {
	case SQL_SOURCE_ID:
		return sqlite3_result_int64(context, stored->id);
	case SQL_JOB:
		return result_text(context, source->job);
	case SQL_RANK:
		return result_if(context, source->has_rank, source->rank);
	case SQL_HOST:
		return result_text(context, source->host);
	case SQL_PID:
		return result_if(context, source->has_pid, source->pid);
	case SQL_UID:
		return result_if(context, source->has_uid, source->uid);
	case SQL_PROGRAM:
		return result_text(context, source->program);
	case SQL_LABELS:
		return result_labels(context, source);
	case SQL_NAMESPACE:
		return result_text(context, job_of_source(source).namespace);
	case SQL_ARRAY_JOB:
		return result_text(context, job_of_source(source).array_job);
	case SQL_ARRAY_TASK:
		return result_array_task(context, job_of_source(source).array_task);
	case SQL_IMPORTED:
		return sqlite3_result_int(context, source->imported);
	case SQL_FINISHED:
		return sqlite3_result_int(context, stored->finished);
	case SQL_RECORDS:
		return result_sum(context, true, stored->records);
	default:
		return result_sum(context, true,
				  column == SQL_DROPPED ? row->dropped : row->invalid);
	}
}

static void result_of_name(const Kprof__Kernel *kernel, enum sql_column column,
			   sqlite3_context *context)
{
	char id[17];
	if (column == SQL_KERNEL_ID)
		snprintf(id, sizeof(id), "%016" PRIx64, kernel->id);
	const char *const texts[] = {
		id,           kernel->name,    kernel->short_name, kernel->class_name,
		kernel->kind, kernel->category};
	result_text(context, texts[column - SQL_KERNEL_ID]);
}

static void result_of_device(const struct known_device *device, enum sql_column column,
			     sqlite3_context *context)
{
	if (device && column == SQL_GPU)
		result_if(context, device->facts.has_index, device->facts.index);
	else if (device)
		result_text(context,
			    column == SQL_GPU_UUID ? device->facts.uuid : device->facts.name);
}

static void result_of_shape(const struct scan_row *row, const struct shape *shape,
			    enum sql_column column, sqlite3_context *context)
{
	struct occupancy occupancy;
	if (column <= SQL_GRID_Z) {
		result_if(context, shape->grid[0] != SHAPE_UNKNOWN,
			  shape->grid[column - SQL_GRID_X]);
	} else if (column <= SQL_BLOCK_Z) {
		result_if(context, shape->block[0] != SHAPE_UNKNOWN,
			  shape->block[column - SQL_BLOCK_X]);
	} else if (column != SQL_OCCUPANCY) {
		const uint32_t values[] = {shape->registers, shape->shared_bytes,
					   shape->static_shared_bytes};
		uint32_t value = values[column - SQL_REGISTERS];
		result_if(context, value != SHAPE_UNKNOWN, value);
	} else if (row->device && occupancy_compute(row->device->facts.limits, shape, &occupancy)) {
		sqlite3_result_double(context, occupancy.fraction);
	}
}

static void result_of_record(const struct block *block, const struct scan_row *row,
			     enum sql_column column, sqlite3_context *context)
{
	const struct records *records = &block->records;
	if (column >= SQL_STORED) {
		uint64_t value = records_value(records, column - SQL_STORED, row->record);
		result_if(context, value != VALUE_UNKNOWN, value);
	} else if (column == SQL_END) {
		result_if(context, true, extent_of_row(records, row->record).end_ns);
	} else if (column == SQL_METRICS) {
		result_metrics(context, records, row->record);
	} else {
		result_of_shape(row,
				&block->shapes[records->columns[COLUMN_SHAPE][row->record]].shape,
				column, context);
	}
}

static void result_statistics(sqlite3_context *context, const struct rollup *rollup)
{
	struct buffer encoded = {0};
	if (rollup_encode(rollup, 0, &encoded) < 0)
		sqlite3_result_error_nomem(context);
	else
		sqlite3_result_blob64(context, encoded.data, encoded.length, SQLITE_TRANSIENT);
	buffer_release(&encoded);
}

static void result_of_rollup(const struct rollup *rollup, enum sql_column column,
			     sqlite3_context *context)
{
	const struct stats *stats = &rollup->stats;
	switch (column) {
	case SQL_CALLS:
		return result_sum(context, true, stats->count);
	case SQL_TOTAL:
		return result_sum(context, true, stats->total_ns);
	case SQL_MIN:
		return result_sum(context, true, stats->min_ns);
	case SQL_MAX:
		return result_sum(context, true, stats->max_ns);
	case SQL_SELF:
		return result_sum(context, stats->self_count == stats->count, stats->self_ns);
	case SQL_BYTES:
		return result_sum(context, stats->bytes_count == stats->count, stats->bytes);
	default:
		return result_statistics(context, rollup);
	}
}

/* A rollup gives the sum over its records. */
static void result_of_metric(const struct scan *scan, const struct scan_row *row, const char *name,
			     sqlite3_context *context)
{
	const struct records *records = &scan->block.records;
	const struct stats *stats = &row->rollup.stats;
	double value = -1;
	if (scan->table->subject == TABLE_OF_RECORDS) {
		for (size_t i = 0; i < records->metric_count; i++)
			if (strcmp(records->metrics[i].name, name) == 0)
				memcpy(&value, &records->metrics[i].values[row->record],
				       sizeof(value));
	} else {
		for (size_t i = 0; i < stats->metric_count; i++)
			if (strcmp(stats->metrics[i].name, name) == 0)
				value = stats->metrics[i].sum;
	}
	bool known = value >= 0 && value < 0x1p63;
	result_if(context, known, known ? (uint64_t)value : 0);
}

void scan_result(const struct scan *scan, enum sql_column column, sqlite3_context *context)
{
	const struct scan_row *row = &scan->rows[scan->row];
	if (column < SQL_KERNEL_ID)
		result_of_source(row, column, context);
	else if (column < SQL_GPU)
		result_of_name(&row->name->kernel, column, context);
	else if (column <= SQL_GPU_NAME)
		result_of_device(row->device, column, context);
	else if (column == SQL_COMMUNICATOR)
		result_of_name(&row->name->kernel, SQL_CATEGORY, context);
	else if (column == SQL_FOUND_BY || column == SQL_OPERATION)
		result_of_name(&row->name->kernel, SQL_NAME, context);
	else if (column >= SQL_RANKS && column <= SQL_LAST_STEP_METRIC)
		result_of_metric(scan, row, column_definitions[column].name, context);
	else if (column == SQL_START)
		result_if(context, true, row->start_ns);
	else if (scan->table->subject == TABLE_OF_RECORDS)
		result_of_record(&scan->block, row, column, context);
	else
		result_of_rollup(&row->rollup, column, context);
}
