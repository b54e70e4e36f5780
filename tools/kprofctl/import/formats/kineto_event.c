/* Collects the fields of one PyTorch trace event, and converts them to a spool record. */
#include "tools/kprofctl/import/formats/kineto_event.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "proto/util/array.h"
#include "proto/util/hash.h"
#include "tools/kprofctl/import/json/decimal.h"

#define MICROSECOND_DIGITS 3

enum use {
	USE_ALWAYS,
	USE_NEVER,
	USE_AFTER_FIRST_RELEASE,
	USE_IN_PADDLE, /* whose events are told by their names */
};

#define UNUSED(json_name)                                 \
	{                                                 \
		JSON_LITERAL(json_name), .use = USE_NEVER \
	}
#define LAUNCH(json_name, use)                                               \
	{                                                                    \
		JSON_LITERAL(json_name), KPROF__KIND__KIND_LAUNCH, use, NULL \
	}
#define PADDLE_RANGE(json_name)                                                                    \
	{                                                                                          \
		JSON_LITERAL(json_name), KPROF__KIND__KIND_RANGE, USE_IN_PADDLE, "user_annotation" \
	}

static const struct kineto_category {
	struct json_value json_name;
	Kprof__Kind kind;
	enum use use;
	const char *range_category;
} categories[] = {
	{JSON_LITERAL("kernel"), KPROF__KIND__KIND_KERNEL, USE_ALWAYS, NULL},
	{JSON_LITERAL("gpu_memcpy"), KPROF__KIND__KIND_MEMCPY, USE_ALWAYS, NULL},
	{JSON_LITERAL("gpu_memset"), KPROF__KIND__KIND_MEMSET, USE_ALWAYS, NULL},
	{JSON_LITERAL("cpu_op"), KPROF__KIND__KIND_RANGE, USE_ALWAYS, "cpu_op"},
	{JSON_LITERAL("user_annotation"), KPROF__KIND__KIND_RANGE, USE_ALWAYS, "user_annotation"},
	{JSON_LITERAL("cuda_runtime"), KPROF__KIND__KIND_LAUNCH, USE_ALWAYS, NULL},
	{JSON_LITERAL("cuda_driver"), KPROF__KIND__KIND_LAUNCH, USE_ALWAYS, NULL},
	/* As older releases spell them. */
	{JSON_LITERAL("Kernel"), KPROF__KIND__KIND_KERNEL, USE_ALWAYS, NULL},
	{JSON_LITERAL("Memcpy"), KPROF__KIND__KIND_MEMCPY, USE_ALWAYS, NULL},
	{JSON_LITERAL("Memset"), KPROF__KIND__KIND_MEMSET, USE_ALWAYS, NULL},
	{JSON_LITERAL("Operator"), KPROF__KIND__KIND_RANGE, USE_ALWAYS, "cpu_op"},
	{JSON_LITERAL("Runtime"), KPROF__KIND__KIND_LAUNCH, USE_ALWAYS, NULL},
	UNUSED("ac2g"),
	UNUSED("python_function"),
	UNUSED("fwdbwd"),
	UNUSED("cpu_instant_event"),
	UNUSED("gpu_user_annotation"),
	UNUSED("cuda_sync"),
	UNUSED("cuda_event"),
	UNUSED("cuda_profiler_range"),
	UNUSED("external_correlation"),
	UNUSED("overhead"),
	UNUSED("Trace"),
	/* PyTorch on other accelerators. */
	LAUNCH("xpu_runtime", USE_AFTER_FIRST_RELEASE),
	LAUNCH("xpu_driver", USE_AFTER_FIRST_RELEASE),
	LAUNCH("mtia_runtime", USE_AFTER_FIRST_RELEASE),
	LAUNCH("privateuse1_runtime", USE_AFTER_FIRST_RELEASE),
	LAUNCH("privateuse1_driver", USE_AFTER_FIRST_RELEASE),
	/* Paddle also has the older names above. */
	LAUNCH("CudaRuntime", USE_IN_PADDLE),
	PADDLE_RANGE("ProfileStep"),
	PADDLE_RANGE("Dataloader"),
	PADDLE_RANGE("Forward"),
	PADDLE_RANGE("Backward"),
	PADDLE_RANGE("Optimization"),
	PADDLE_RANGE("Communication"),
	PADDLE_RANGE("UserDefined"),
	PADDLE_RANGE("PythonUserDefined"),
	PADDLE_RANGE("PythonOp"),
	UNUSED("OperatorInner"),
};

void kineto_event_begin(struct kineto_event *event)
{
	event->unwanted = false;
	event->category = NULL;
	event->has_label = false;
	buffer_clear(&event->category_name);
	buffer_clear(&event->name);
	buffer_clear(&event->true_category);
	nccl_details_clear(&event->nccl);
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

/* Paddle writes one thread as both "77(C++)" and "77(Python)". */
static uint64_t parse_paddle_thread(struct json_value value)
{
	const char *bracket = memchr(value.text, '(', value.length);
	if (!bracket)
		return VALUE_UNKNOWN;
	return json_value_unsigned((struct json_value){value.text, (size_t)(bracket - value.text)},
				   INT64_MAX);
}

struct json_value kineto_event_category(const struct kineto_event *event)
{
	const struct buffer *name = &event->category_name;
	return (struct json_value){name->length ? (const char *)name->data : "", name->length};
}

void kineto_event_set(struct kineto_event *event, enum event_field field, struct json_value value)
{
	switch (field) {
	case EVENT_PHASE:
		event->values[field] = value.length == 1 ? (uint8_t)value.text[0] : 0;
		event->unwanted |= !event->values[field] || !strchr("XBM", value.text[0]);
		break;
	case EVENT_CATEGORY:
		event->category = find_category(value);
		event->unwanted |= event->category && event->category->use == USE_NEVER;
		buffer_clear(&event->category_name);
		buffer_append(&event->category_name, value.text, value.length);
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
		event->values[field] = parse_identifier(value);
		event->has_label = event->values[field] >= THREAD_UNNUMBERED &&
				   merged_label_parse(value, &event->label);
		break;
	case EVENT_TID:
		event->values[field] = parse_identifier(value);
		if (event->values[field] >= THREAD_UNNUMBERED)
			event->values[EVENT_PADDLE_TID] = parse_paddle_thread(value);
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

static int add_signature(const struct kineto_event *event, struct spool *spool,
			 struct spool_record *record)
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
	return spool_signature(spool, &signature, record);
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

/* Returns the length of the "[0.101 ms]" that Paddle ends each name with, or 0. */
static size_t paddle_suffix_bytes(const struct kineto_event *event)
{
	const char *name = (const char *)event->name.data;
	size_t length = event->name.length;
	if (!isupper((uint8_t)event->category->json_name.text[0]) || length < strlen("[0 ms]") ||
	    (memcmp(name + length - 4, " ms]", 4) != 0 &&
	     memcmp(name + length - 4, " us]", 4) != 0))
		return 0;
	size_t at = length - 4;
	while (at && (isdigit((uint8_t)name[at - 1]) || name[at - 1] == '.'))
		at--;
	return at && at < length - 4 && name[at - 1] == '[' ? length - at + 1 : 0;
}

/* Rewrites the event as PyTorch would have it. Returns whether it is imported. */
static bool normalize(struct kineto_event *event, struct spool_facts *facts)
{
	uint64_t *values = event->values;
	if (event->unwanted || !event->category || values[EVENT_PHASE] != 'X')
		return false;
	enum use use = event->category->use;
	if (facts->as_first_release) {
		event->has_label = false;
		return use == USE_ALWAYS;
	}
	size_t suffix_bytes = paddle_suffix_bytes(event);
	if (use == USE_IN_PADDLE && !suffix_bytes)
		return false;
	if (suffix_bytes) {
		event->name.length -= suffix_bytes;
		values[EVENT_CORRELATION] = values[EVENT_PADDLE_CORRELATION];
		values[EVENT_TID] = known_or(values[EVENT_PADDLE_TID], values[EVENT_TID]);
	}
	facts->differs_from_first_release |= use != USE_ALWAYS || suffix_bytes || event->has_label;
	return true;
}

/* Flows, counters, instants and metadata take no time, and are not counted. */
static void pass_over(const struct kineto_event *event, struct spool_facts *facts)
{
	const uint64_t *values = event->values;
	if (values[EVENT_PHASE] != 'X' && values[EVENT_PHASE] != 'B')
		return;
	struct json_value name = kineto_event_category(event);
	if (event->category && event->category->use == USE_NEVER) {
		passed_over_add(&facts->unused, name.text, name.length, 1);
		return;
	}
	passed_over_add(&facts->unknown, name.text, name.length, 1);
	facts->unknown_on_gpu |=
		values[EVENT_DEVICE] != VALUE_UNKNOWN || values[EVENT_STREAM] != VALUE_UNKNOWN ||
		(event->category && kind_family(event->category->kind) == FAMILY_GPU);
}

int kineto_event_end(struct kineto_event *event, uint64_t position, struct spool *spool,
		     struct spool_record *record)
{
	uint64_t *values = event->values;
	if (!normalize(event, spool_facts(spool))) {
		pass_over(event, spool_facts(spool));
		return 0;
	}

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
	if (event->has_label)
		values[EVENT_PID] = event->label.pid;
	if (kind_family(record->kind) == FAMILY_GPU)
		set_device_and_stream(values, record);
	int rc = add_signature(event, spool, record);
	return rc < 0 ? rc : 1;
}

void kineto_event_release(struct kineto_event *event)
{
	buffer_release(&event->category_name);
	buffer_release(&event->name);
	buffer_release(&event->true_category);
}

int kineto_event_add_sync(const struct kineto_event *event, struct spool *spool,
			  struct spool_record call)
{
	static const char word[] = "Synchronize";
	/* memmem is slow to start, and few other calls have a z in their name. */
	if (call.kind != KPROF__KIND__KIND_LAUNCH || event->name.length < strlen(word) ||
	    !memchr(event->name.data, 'z', event->name.length) ||
	    !memmem(event->name.data, event->name.length, word, strlen(word)))
		return 0;
	const struct spool_signature signature = {.kind = KPROF__KIND__KIND_SYNC,
						  .name = event->name.data,
						  .name_bytes = event->name.length,
						  .shape = shape_none};
	call.kind = KPROF__KIND__KIND_SYNC;
	spool_record_clear_details(&call);
	int rc = spool_signature(spool, &signature, &call);
	return rc < 0 ? rc : spool_add(spool, &call);
}
