/* Collects the fields of one PyTorch trace event, and converts them to a spool record. */
#include "tools/kprofctl/import/formats/kineto_event.h"

#include <errno.h>
#include <string.h>

#include "proto/util/array.h"
#include "proto/util/hash.h"
#include "tools/kprofctl/import/json/decimal.h"

#define MICROSECOND_DIGITS 3

static const struct kineto_category {
	struct json_value json_name;
	Kprof__Kind kind;
	const char *range_category;
} categories[] = {
	{JSON_LITERAL("kernel"), KPROF__KIND__KIND_KERNEL, NULL},
	{JSON_LITERAL("gpu_memcpy"), KPROF__KIND__KIND_MEMCPY, NULL},
	{JSON_LITERAL("gpu_memset"), KPROF__KIND__KIND_MEMSET, NULL},
	{JSON_LITERAL("cpu_op"), KPROF__KIND__KIND_RANGE, "cpu_op"},
	{JSON_LITERAL("user_annotation"), KPROF__KIND__KIND_RANGE, "user_annotation"},
	{JSON_LITERAL("cuda_runtime"), KPROF__KIND__KIND_LAUNCH, NULL},
	{JSON_LITERAL("cuda_driver"), KPROF__KIND__KIND_LAUNCH, NULL},
	/* As older releases spell them. */
	{JSON_LITERAL("Kernel"), KPROF__KIND__KIND_KERNEL, NULL},
	{JSON_LITERAL("Memcpy"), KPROF__KIND__KIND_MEMCPY, NULL},
	{JSON_LITERAL("Memset"), KPROF__KIND__KIND_MEMSET, NULL},
	{JSON_LITERAL("Operator"), KPROF__KIND__KIND_RANGE, "cpu_op"},
	{JSON_LITERAL("Runtime"), KPROF__KIND__KIND_LAUNCH, NULL},
};

void kineto_event_begin(struct kineto_event *event)
{
	event->unwanted = false;
	event->category = NULL;
	buffer_clear(&event->name);
	buffer_clear(&event->true_category);
	memset(event->values, 0xff, sizeof(event->values));
}

static const struct kineto_category *find_category(struct json_value value)
{
	for (size_t i = 0; i < ARRAY_LENGTH(categories); i++)
		if (json_value_equals(value, categories[i].json_name))
			return &categories[i];
	return NULL;
}

static uint64_t parse_time(struct json_value value)
{
	int64_t time_ns;
	int rc = decimal_parse(value.text, value.length, MICROSECOND_DIGITS, &time_ns);
	return rc < 0 || time_ns < 0 ? VALUE_UNKNOWN : (uint64_t)time_ns;
}

/* A pid or tid: 7, "7" or "stream 7". Any other text gets a number from THREAD_UNNUMBERED on. */
static uint64_t parse_identifier(struct json_value value)
{
	static const char prefix[] = "stream ";
	if (value.length >= sizeof(prefix) && memcmp(value.text, prefix, strlen(prefix)) == 0)
		value = (struct json_value){value.text + strlen(prefix),
					    value.length - strlen(prefix)};
	int64_t number;
	if (decimal_parse(value.text, value.length, 0, &number) < 0 || number < INT32_MIN)
		return THREAD_UNNUMBERED | XXH3_64bits(value.text, value.length) >> 2;
	/* A thread that Kineto knows only by its pthread id has the low half of that, signed. */
	return number < 0 ? (uint32_t)number : (uint64_t)number;
}

void kineto_event_set(struct kineto_event *event, enum event_field field, struct json_value value)
{
	switch (field) {
	case EVENT_PHASE:
		event->values[field] = value.length == 1 ? (uint8_t)value.text[0] : 0;
		event->unwanted |= event->values[field] != 'X';
		break;
	case EVENT_CATEGORY:
		event->category = find_category(value);
		event->unwanted |= !event->category;
		break;
	case EVENT_NAME:
	case EVENT_TRUE_NAME:
		if (event->values[EVENT_TRUE_NAME] != VALUE_UNKNOWN)
			break;
		event->values[field] = value.length;
		buffer_clear(&event->name);
		buffer_append(&event->name, value.text, value.length);
		break;
	case EVENT_TRUE_CATEGORY:
		buffer_clear(&event->true_category);
		buffer_append(&event->true_category, value.text, value.length);
		buffer_append(&event->true_category, "", 1);
		break;
	case EVENT_PROCESS:
		event->values[field] = json_value_unsigned(value, INT32_MAX);
		break;
	case EVENT_PID:
	case EVENT_TID:
		event->values[field] = parse_identifier(value);
		break;
	case EVENT_START:
	case EVENT_DURATION:
		event->values[field] = parse_time(value);
		break;
	default:
		event->values[field] = json_value_unsigned(value, INT64_MAX);
	}
}

static uint32_t shape_value(uint64_t value)
{
	return value < SHAPE_UNKNOWN ? (uint32_t)value : SHAPE_UNKNOWN;
}

static int add_signature(const struct kineto_event *event, struct spool *spool, uint64_t *number)
{
	if (event->name.failed || event->true_category.failed)
		return -ENOMEM;
	struct spool_signature signature = {
		.kind = event->category->kind,
		.category = event->category->range_category,
		.name = event->name.data,
		.name_bytes = event->name.length,
		.shape = shape_none,
	};
	if (signature.kind == KPROF__KIND__KIND_KERNEL) {
		spool_set_dimensions(signature.shape.grid, &event->values[EVENT_GRID]);
		spool_set_dimensions(signature.shape.block, &event->values[EVENT_BLOCK]);
		signature.shape.registers = shape_value(event->values[EVENT_REGISTERS]);
		signature.shape.shared_bytes = shape_value(event->values[EVENT_SHARED_BYTES]);
		signature.shape.static_shared_bytes =
			shape_value(event->values[EVENT_STATIC_SHARED_BYTES]);
	}
	if (signature.category && event->true_category.length)
		signature.category = (const char *)event->true_category.data;
	return spool_signature(spool, &signature, number);
}

static uint64_t known_or(uint64_t value, uint64_t otherwise)
{
	return value != VALUE_UNKNOWN ? value : otherwise;
}

/* CUPTI counts correlation and graph ids from 1, and writes 0 for none. */
static uint64_t nonzero(uint64_t id)
{
	return id ? id : VALUE_UNKNOWN;
}

/* PyTorch puts the device in pid and the stream in tid. In kprof's exports they are tracks. */
static void set_device_and_stream(const uint64_t *values, struct spool_record *record)
{
	bool is_export = values[EVENT_PROCESS] != VALUE_UNKNOWN;
	uint64_t device =
		known_or(values[EVENT_DEVICE], is_export ? VALUE_UNKNOWN : values[EVENT_PID]);
	uint64_t tid = !is_export && values[EVENT_TID] < THREAD_UNNUMBERED ? values[EVENT_TID]
									   : VALUE_UNKNOWN;
	record->device = device < LIMIT_DEVICES ? (uint16_t)device : DEVICE_UNKNOWN;
	record->lane = known_or(values[EVENT_STREAM], tid);
}

static uint64_t detail_of(Kprof__Kind kind, enum column column, uint64_t value)
{
	if (!kind_has_column(kind, column))
		return VALUE_UNKNOWN;
	return record_columns[column].unit == UNIT_ID ? nonzero(value) : value;
}

static void set_details(const uint64_t *values, struct spool_record *record)
{
#define SET(id, tag, name, role, ...) \
	COLUMN_IF_DETAIL(role, record->name = detail_of(record->kind, tag, values[EVENT_##id]);)
	RECORD_COLUMNS(SET)
#undef SET
}

static uint32_t process_of(uint64_t pid)
{
	return pid < PROCESS_UNNUMBERED ? (uint32_t)pid : PROCESS_UNNUMBERED | (uint32_t)pid;
}

int kineto_event_end(const struct kineto_event *event, uint64_t position, struct spool *spool,
		     struct spool_record *record)
{
	const uint64_t *values = event->values;
	if (event->unwanted || !event->category || values[EVENT_PHASE] != 'X')
		return 0;

	bool has_start = values[EVENT_START] != VALUE_UNKNOWN;
	*record = (struct spool_record){
		.start_ns = has_start ? (int64_t)values[EVENT_START] : INT64_MAX,
		.duration_ns = has_start ? values[EVENT_DURATION] : VALUE_UNKNOWN,
		.lane = values[EVENT_TID],
		/* PyTorch numbers operators as they begin, whatever order it writes them in. */
		.order = known_or(values[EVENT_DEPTH],
				  known_or(nonzero(values[EVENT_EXTERNAL_ID]), position)),
		.process = process_of(known_or(values[EVENT_PROCESS], values[EVENT_PID])),
		.device = DEVICE_UNKNOWN,
		.kind = event->category->kind,
	};
	set_details(values, record);
	if (kind_family(record->kind) == FAMILY_GPU)
		set_device_and_stream(values, record);
	int rc = add_signature(event, spool, &record->signature);
	return rc < 0 ? rc : 1;
}

void kineto_event_release(struct kineto_event *event)
{
	buffer_release(&event->name);
	buffer_release(&event->true_category);
}
