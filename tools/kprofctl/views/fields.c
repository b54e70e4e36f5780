/* Defines each field's key, heading and type, and copies protocol messages into rows. */
#include "tools/kprofctl/views/fields.h"

#include "proto/util/text.h"
#include "tools/kprofctl/client/user_names.h"

#define COLUMN(key_, heading_, type_)                                 \
	{                                                             \
		.key = (key_), .heading = (heading_), .type = (type_) \
	}

#define CELL_OF_UNIT_NUMBER CELL_NUMBER
#define CELL_OF_UNIT_ID CELL_NUMBER
#define CELL_OF_UNIT_BYTES CELL_BYTES
#define CELL_OF_UNIT_NS CELL_DURATION
#define OPTIONAL_COLUMN(id, tag, name, role, kinds, guess, unit, heading, trace_key) \
	COLUMN_IF_OPTIONAL(role, [FIELD_##id] = COLUMN(#name, heading, CELL_OF_##unit), )

const struct output_column field_columns[FIELD_COUNT] = {
	[FIELD_KERNEL_ID] = COLUMN("kernel_id", "ID", CELL_KERNEL_ID),
	[FIELD_NAME] = {"name", NULL, CELL_TEXT, .readable_width = 24},
	[FIELD_SHORT_NAME] = {"short_name", "KERNEL", CELL_TEXT, .readable_width = 28},
	[FIELD_BASE] = COLUMN("base", "BASE", CELL_TEXT),
	[FIELD_KIND] = COLUMN("kind", NULL, CELL_TEXT),
	[FIELD_CATEGORY] = {"category", "CATEGORY", CELL_TEXT, .readable_width = 15},
	[FIELD_CLASS] = COLUMN("class", "CLASS", CELL_TEXT),
	[FIELD_RANGE] = {"range", "RANGE", CELL_TEXT, .readable_width = 22},

	[FIELD_GPU] = COLUMN("gpu", "GPU", CELL_NUMBER),
	[FIELD_GPU_UUID] = COLUMN("gpu_uuid", "UUID", CELL_TEXT),
	[FIELD_GPU_NAME] = COLUMN("gpu_name", "MODEL", CELL_TEXT),

	[FIELD_GRID] = {"grid", "GRID", CELL_DIMENSIONS, .folds = true},
	[FIELD_BLOCK] = {"block", "BLOCK", CELL_DIMENSIONS, .folds = true},
	[FIELD_REGISTERS] = {"registers", "REGS", CELL_NUMBER, .folds = true},
	[FIELD_SHARED] = {"shared_bytes", "SHARED", CELL_BYTES, .folds = true},
	[FIELD_STATIC_SHARED] = COLUMN("static_shared_bytes", NULL, CELL_BYTES),
	[FIELD_DYNAMIC_SHARED] = COLUMN("dynamic_shared_bytes", NULL, CELL_BYTES),

	[FIELD_JOB] = {"job", "JOB", CELL_TEXT, .readable_width = 20},
	[FIELD_NAMESPACE] = {"namespace", "NAMESPACE", CELL_TEXT, .comes_last = true},
	[FIELD_ARRAY_JOB] = {"array_job", "ARRAY", CELL_TEXT, .comes_last = true},
	[FIELD_ARRAY_TASK] = {"array_task", "TASK", CELL_NUMBER, .comes_last = true},
	[FIELD_RANK] = COLUMN("rank", "RANK", CELL_NUMBER),
	[FIELD_HOST] = COLUMN("host", "HOST", CELL_TEXT),
	[FIELD_PID] = COLUMN("pid", "PID", CELL_NUMBER),
	[FIELD_UID] = COLUMN("uid", "UID", CELL_NUMBER),
	[FIELD_USER] = COLUMN("user", "USER", CELL_TEXT),
	[FIELD_PROGRAM] = COLUMN("program", "PROGRAM", CELL_TEXT),
	[FIELD_LABELS] = COLUMN("labels", "LABELS", CELL_LABELS),
	[FIELD_IMPORTED] = COLUMN("imported", NULL, CELL_BOOLEAN),

	[FIELD_DATE] = COLUMN(NULL, "DATE", CELL_DATE),
	[FIELD_START] = COLUMN("start", "START", CELL_TIME_OF_DAY),
	[FIELD_DURATION] = COLUMN("duration_ns", "TIME", CELL_DURATION),
	[FIELD_ACTIVE_BLOCKS] = {"active_blocks", "BLK/SM", CELL_NUMBER, .folds = true},
	[FIELD_OCCUPANCY] = {"occupancy", "OCC", CELL_SHARE, .folds = true},
	[FIELD_METRICS] = COLUMN("metrics", "METRICS", CELL_METRICS),

	[FIELD_MINUTE] = COLUMN("minute", "MINUTE", CELL_MINUTE),
	[FIELD_HOUR] = COLUMN("hour", "HOUR", CELL_MINUTE),
	[FIELD_CALLS] = COLUMN("count", "COUNT", CELL_COUNT),
	[FIELD_TOTAL] = COLUMN("total_ns", "TOTAL", CELL_DURATION),
	[FIELD_PERCENT] = COLUMN("percent", "%", CELL_PERCENT),
	[FIELD_CATEGORY_PERCENT] = COLUMN("category_percent", "%CAT", CELL_PERCENT),
	[FIELD_MIN] = COLUMN("min_ns", "MIN", CELL_DURATION),
	[FIELD_AVERAGE] = COLUMN("avg_ns", "AVG", CELL_DURATION),
	[FIELD_MAX] = COLUMN("max_ns", "MAX", CELL_DURATION),
	[FIELD_STDDEV] = COLUMN("stddev_ns", "STDDEV", CELL_DURATION),
	[FIELD_P50] = COLUMN("p50_ns", "P50", CELL_DURATION),
	[FIELD_P90] = COLUMN("p90_ns", "P90", CELL_DURATION),
	[FIELD_P99] = COLUMN("p99_ns", "P99", CELL_DURATION),
	[FIELD_HISTOGRAM] = COLUMN("histogram", NULL, CELL_BINS),

	[FIELD_STATE] = COLUMN("state", "STATE", CELL_TEXT),
	[FIELD_STATE_SINCE] = COLUMN("state_since", "SINCE", CELL_INSTANT),
	[FIELD_REASON] = COLUMN("reason", NULL, CELL_TEXT),
	[FIELD_CUPTI_VERSION] = COLUMN("cupti_version", "CUPTI", CELL_TEXT),
	[FIELD_DRIVER_VERSION] = COLUMN("driver_version", NULL, CELL_TEXT),
	[FIELD_DRIVER_RELEASE] = COLUMN("driver_release", "DRIVER", CELL_TEXT),
	[FIELD_WARNINGS] = COLUMN("warnings", NULL, CELL_TEXTS),
	[FIELD_GPUS] = COLUMN("gpus", "GPU", CELL_DEVICES),
	[FIELD_RECORDS] = COLUMN("records", "RECORDS", CELL_COUNT),
	[FIELD_RATE] = COLUMN("records_per_second", "RATE", CELL_RATE),
	[FIELD_FIRST] = COLUMN("first", NULL, CELL_INSTANT),
	[FIELD_LAST] = COLUMN("last", "LAST RECORD", CELL_INSTANT),
	[FIELD_LOSSES] = LOSS_COLUMNS,
	[FIELD_DONE] = COLUMN("done", "DONE", CELL_BOOLEAN),
	[FIELD_UNFINISHED] = COLUMN("unfinished", "UNFINISHED", CELL_TEXT),
	[FIELD_DEVICE] = COLUMN("device", "DEVICE", CELL_NUMBER),

	RECORD_COLUMNS(OPTIONAL_COLUMN)};

struct output_column field_of_kind_count(Kprof__Kind kind)
{
	if (!kind_is_in(kind, KINDS_TRACED))
		return (struct output_column){.type = CELL_COUNT};
	const struct kind_definition *definition = &kind_definitions[kind];
	return (struct output_column)COLUMN(definition->plural, definition->heading, CELL_COUNT);
}

void row_set_optional_columns(struct row *row, const Kprof__Record *record)
{
#define SET_CELL(id, tag, name, role, ...) \
	COLUMN_IF_OPTIONAL(role, row->cells[FIELD_##id] = CELL_OF(record, name);)
	RECORD_COLUMNS(SET_CELL)
#undef SET_CELL
}

void row_set_kernel(struct row *row, const Kprof__Kernel *kernel)
{
	if (!kernel)
		return;
	row->cells[FIELD_KERNEL_ID] = cell_number(kernel->id);
	row->cells[FIELD_NAME] = cell_text(kernel->name);
	row->cells[FIELD_SHORT_NAME] = cell_text(kernel->short_name);
	row->cells[FIELD_SHORT_NAME].has_kernel_id = true;
	row->cells[FIELD_SHORT_NAME].kernel_id = kernel->id;
	row->cells[FIELD_KIND] = cell_text(kernel->kind);
	row->cells[FIELD_CATEGORY] = cell_text(kernel->category);
	row->cells[FIELD_CLASS] = cell_text(kernel->class_name);
}

void row_set_device(struct row *row, const Kprof__Device *device)
{
	if (!device)
		return;
	row->cells[FIELD_GPU] = CELL_OF(device, index);
	row->cells[FIELD_GPU_UUID] = cell_text(device->uuid);
	row->cells[FIELD_GPU_NAME] = cell_text(device->name);
}

void row_set_shape(struct row *row, const Kprof__Shape *shape)
{
	if (!shape)
		return;
	if (shape->n_grid)
		row->cells[FIELD_GRID] = cell_list(shape->grid, shape->n_grid);
	if (shape->n_block)
		row->cells[FIELD_BLOCK] = cell_list(shape->block, shape->n_block);
	row->cells[FIELD_REGISTERS] = CELL_OF(shape, registers);
	row->cells[FIELD_SHARED] = CELL_OF(shape, shared_bytes);
	row->cells[FIELD_STATIC_SHARED] = CELL_OF(shape, static_shared_bytes);
	if (shape->has_shared_bytes && shape->has_static_shared_bytes &&
	    shape->shared_bytes >= shape->static_shared_bytes)
		row->cells[FIELD_DYNAMIC_SHARED] =
			cell_number(shape->shared_bytes - shape->static_shared_bytes);
}

void row_set_job(struct row *row, struct job job)
{
	uint64_t task;
	bool has_task =
		job.array_task && text_parse_unsigned(job.array_task, UINT32_MAX, &task) == 0;
	row->cells[FIELD_JOB] = cell_text(job.name);
	row->cells[FIELD_NAMESPACE] = cell_text(job.namespace);
	row->cells[FIELD_ARRAY_JOB] = cell_text(job.array_job);
	row->cells[FIELD_ARRAY_TASK] = has_task ? cell_number(task) : (struct cell){0};
}

void row_set_user(struct row *row, uint32_t uid)
{
	row->cells[FIELD_UID] = cell_number(uid);
	row->cells[FIELD_USER] = cell_text(user_name(uid));
}

void row_set_source(struct row *row, const Kprof__Source *source)
{
	if (!source)
		return;
	row_set_job(row, job_of_source(source));
	row->cells[FIELD_RANK] = CELL_OF(source, rank);
	row->cells[FIELD_HOST] = cell_text(source->host);
	row->cells[FIELD_PID] = CELL_OF(source, pid);
	row->cells[FIELD_UID] = CELL_OF(source, uid);
	row->cells[FIELD_PROGRAM] = cell_text(source->program);
	row->cells[FIELD_LABELS] = cell_list(source->labels, source->n_labels);
	row->cells[FIELD_IMPORTED] = cell_number(source->has_imported && source->imported);
}

int row_compare(const struct row *a, const struct row *b, enum field field)
{
	int order = cell_compare(field_columns[field].type, &a->cells[field], &b->cells[field]);
	if (order == 0 && field == FIELD_JOB)
		return cell_compare(CELL_TEXT, &a->cells[FIELD_NAMESPACE],
				    &b->cells[FIELD_NAMESPACE]);
	return order;
}
