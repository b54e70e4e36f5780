/* Formats records as Chrome trace events, with arrows from launch calls to their kernels. */
#include "tools/kprofctl/export/timeline.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/import/formats/kineto_keys.h"
#include "tools/kprofctl/output/coverage.h"
#include "tools/kprofctl/output/escape.h"
#include "tools/kprofctl/output/report.h"

#define WRITE_BYTES (64U << 10)
#define PROCESS_NOT_LOOKED_UP VALUE_UNKNOWN
#define PROCESS_SKIPPED (VALUE_UNKNOWN - 1)

/* What all events of one name share: the text from `from` to `to` in timeline->openings. */
struct timeline_name {
	int kind;
	size_t from;
	size_t to;
};

void timeline_begin(struct timeline *timeline, uint64_t first_ns)
{
	/* From midnight, a double holds a time to the nanosecond, and files of one day line up. */
	timeline->base_ns = first_ns - first_ns % (24 * HOUR_NS);
	/* This first event lets every other begin with a comma. */
	text_append_format(&timeline->text,
			   "{\n\"schemaVersion\": 1,\n\"displayTimeUnit\": \"ms\",\n"
			   "\"baseTimeNanoseconds\": %" PRIu64 ",\n\"traceEvents\": [\n"
			   "{\"ph\":\"M\",\"name\":\"kprof_version\",\"pid\":0,\"tid\":0,"
			   "\"args\":{\"name\":\"" KPROF_VERSION_TEXT "\"}}",
			   timeline->base_ns);
}

/*
 * Where it finds "ProfilerStep", HolisticTraceAnalysis drops the last step, and every kernel that
 * has no launch call. Its totals would then be wrong without a word, so the name gets a space.
 */
static bool format_name(struct buffer *out, const char *name)
{
	static const char word[] = "ProfilerStep";
	const char *found = strstr(name, word);
	if (!found) {
		escape_json(out, name);
		return false;
	}
	struct buffer spaced = {0};
	for (; found; found = strstr(name, word)) {
		buffer_append(&spaced, name, (size_t)(found - name));
		text_append(&spaced, "Profiler Step");
		name = found + strlen(word);
	}
	text_append(&spaced, name);
	escape_json(out, text_finish(&spaced));
	out->failed |= spaced.failed;
	buffer_release(&spaced);
	return true;
}

static const char *category_of(const Kprof__Kernel *kernel, int kind)
{
	if (kind == KPROF__KIND__KIND_RANGE && kernel->category &&
	    strcmp(kernel->category, "cpu_op") == 0)
		return "cpu_op";
	bool of_driver =
		strncmp(kernel->name, "cu", 2) == 0 && strncmp(kernel->name, "cuda", 4) != 0;
	return kind == KPROF__KIND__KIND_LAUNCH && of_driver
		       ? "cuda_driver"
		       : kind_definitions[kind].trace_category;
}

/* Appends the start of an event, up to the first keys of its "args". */
static void format_opening(struct buffer *out, const Kprof__Kernel *kernel, int kind)
{
	const char *category = category_of(kernel, kind);
	text_append_format(out, ",\n{\"ph\":\"X\",\"cat\":\"%s\",\"name\":", category);
	bool was_rewritten = format_name(out, kernel->name);
	text_append(out, ",\"args\":{");
	if (was_rewritten) {
		text_append(out, "\"" KINETO_NAME "\":");
		escape_json(out, kernel->name);
		text_append(out, ",");
	}
	if (kernel->category && strcmp(kernel->category, category) != 0) {
		text_append(out, "\"" KINETO_CATEGORY "\":");
		escape_json(out, kernel->category);
		text_append(out, ",");
	}
}

static int prepare_reply(struct timeline *timeline, const Kprof__Records *records)
{
	if (ARRAY_RESERVE(timeline->names, timeline->name_capacity, records->n_kernels) < 0 ||
	    ARRAY_RESERVE(timeline->processes, timeline->process_capacity, records->n_sources) < 0)
		return report_no_memory();
	for (size_t i = 0; i < records->n_sources; i++)
		timeline->processes[i] = PROCESS_NOT_LOOKED_UP;

	struct buffer *openings = &timeline->openings;
	buffer_clear(openings);
	for (size_t i = 0; i < records->n_kernels; i++) {
		struct timeline_name *name = &timeline->names[i];
		name->kind = kind_parse(records->kernels[i]->kind);
		if (name->kind < 0)
			return report_failure("the daemon sent records of the unknown kind '%s'",
					      records->kernels[i]->kind);
		name->from = openings->length;
		format_opening(openings, records->kernels[i], name->kind);
		name->to = openings->length;
	}
	return openings->failed ? report_no_memory() : STATUS_OK;
}

/* Appends the text `before`, and then the number. */
static void put_number(struct buffer *out, const char *before, uint64_t number)
{
	text_append(out, before);
	text_append_number(out, number);
}

#define PUT_IF_KNOWN(out, key, message, field)                              \
	do {                                                                \
		if ((message)->has_##field)                                 \
			put_number(out, ",\"" key "\":", (message)->field); \
	} while (0)

static void put_microseconds(struct buffer *out, const char *before, uint64_t time_ns)
{
	put_number(out, before, time_ns / 1000);
	const char decimals[] = {'.', (char)('0' + time_ns / 100 % 10),
				 (char)('0' + time_ns / 10 % 10), (char)('0' + time_ns % 10)};
	buffer_append(out, decimals, sizeof(decimals));
}

static void put_dimensions(struct buffer *out, const char *before, const uint32_t *values,
			   size_t count)
{
	for (size_t i = 0; i < count; i++)
		put_number(out, i ? "," : before, values[i]);
	text_append(out, count ? "]" : "");
}

static void put_shape(struct buffer *out, const Kprof__Shape *shape)
{
	put_dimensions(out, ",\"grid\":[", shape->grid, shape->n_grid);
	put_dimensions(out, ",\"block\":[", shape->block, shape->n_block);
	PUT_IF_KNOWN(out, "registers per thread", shape, registers);
	PUT_IF_KNOWN(out, "shared memory", shape, shared_bytes);
	PUT_IF_KNOWN(out, KINETO_STATIC_SHARED, shape, static_shared_bytes);
}

static void put_metrics(struct buffer *out, const Kprof__Record *record)
{
	for (size_t i = 0; i < record->n_metrics; i++) {
		const Kprof__Metric *metric = record->metrics[i];
		text_append(out, i ? "," : ",\"kprof metrics\":{");
		escape_json(out, metric->name);
		if (isfinite(metric->value))
			text_append_format(out, ":%.17g", metric->value);
		else
			text_append(out, ":null");
	}
	text_append(out, record->n_metrics ? "}" : "");
}

static void put_args(struct buffer *out, const Kprof__Record *record, const Kprof__Device *device,
		     uint32_t process)
{
	put_number(out, "\"" KINETO_PROCESS "\":", process);
	if (device)
		PUT_IF_KNOWN(out, "device", device, index);
#define PUT_COLUMN(id, tag, name, role, kinds, guess, unit, heading, trace_key)   \
	COLUMN_IF_OPTIONAL(role, if (sizeof(trace_key) > 1 && record->has_##name) \
					 put_number(out, ",\"" trace_key "\":", record->name);)
	RECORD_COLUMNS(PUT_COLUMN)
#undef PUT_COLUMN
	if (record->shape)
		put_shape(out, record->shape);
	put_metrics(out, record);
	text_append(out, "}");
}

/* What an event and its arrow share. */
struct position {
	uint32_t pid;
	uint64_t tid;
	uint64_t time_ns;
};

static void put_position(struct buffer *out, struct position position)
{
	put_number(out, ",\"pid\":", position.pid);
	if (position.tid != VALUE_UNKNOWN)
		put_number(out, ",\"tid\":", position.tid);
	put_microseconds(out, ",\"ts\":", position.time_ns);
}

/* Processes count their correlation ids separately, and ids are the file's. Both fit a double. */
static void put_arrow(struct buffer *out, bool starts, uint32_t process, uint64_t correlation,
		      struct position position)
{
	text_append(out, starts ? ",\n{\"ph\":\"s\"" : ",\n{\"ph\":\"f\",\"bp\":\"e\"");
	put_number(out, ",\"cat\":\"ac2g\",\"name\":\"ac2g\",\"id\":",
		   (uint64_t)process << 30 | (correlation & ((1U << 30) - 1)));
	put_position(out, position);
	text_append(out, "}");
}

static int add_event(struct timeline *timeline, const Kprof__Records *records,
		     const Kprof__Record *record, uint32_t process)
{
	struct buffer *out = &timeline->text;
	const struct timeline_name *name = &timeline->names[record->kernel];
	const Kprof__Device *device = record->has_device ? records->devices[record->device] : NULL;
	enum family family = kind_family(name->kind);
	struct position position = {process, record->has_thread ? record->thread : VALUE_UNKNOWN,
				    record->start_ns - timeline->base_ns};
	if (family == FAMILY_GPU) {
		struct track_place place;
		if (tracks_place(&timeline->tracks, process, records->sources[record->source],
				 device, record, out, &place) < 0)
			return report_no_memory();
		position.pid = place.pid;
		position.tid = place.tid;
	}

	buffer_append(out, timeline->openings.data + name->from, name->to - name->from);
	put_args(out, record, device, process);
	put_position(out, position);
	put_microseconds(out, ",\"dur\":", record->duration_ns);
	text_append(out, "}");
	if (timeline->has_launches && kind_has_column(name->kind, COLUMN_CORRELATION) &&
	    record->has_correlation)
		put_arrow(out, family == FAMILY_LAUNCH, process, record->correlation, position);
	timeline->records[name->kind]++;
	return out->length < WRITE_BYTES ? STATUS_OK
					 : destination_write(timeline->destination, out);
}

static int add_record(struct timeline *timeline, const Kprof__Records *records,
		      const Kprof__Record *record)
{
	if (record->kernel >= records->n_kernels || record->source >= records->n_sources ||
	    (record->has_device && record->device >= records->n_devices))
		return report_failure(
			"the daemon sent a record with an unknown name, source or GPU");
	if (record->start_ns < timeline->base_ns)
		return report_failure("records of an earlier day arrived meanwhile; export again");

	uint64_t *process = &timeline->processes[record->source];
	if (*process == PROCESS_NOT_LOOKED_UP) {
		uint32_t id = 0;
		int rc = tracks_process(&timeline->tracks, records->sources[record->source],
					!timeline->no_new_processes, &timeline->text, &id);
		if (rc == -ENOMEM)
			return report_no_memory();
		*process = rc < 0 ? PROCESS_SKIPPED : id;
	}
	if (*process == PROCESS_SKIPPED)
		return STATUS_OK;
	return add_event(timeline, records, record, (uint32_t)*process);
}

int timeline_add(struct timeline *timeline, const Kprof__Records *records)
{
	int status = prepare_reply(timeline, records);
	for (size_t i = 0; status == STATUS_OK && i < records->n_records; i++)
		status = add_record(timeline, records, records->records[i]);
	return status;
}

int timeline_end(struct timeline *timeline, const Kprof__Coverage *coverage)
{
	struct buffer *out = &timeline->text;
	text_append(out, "\n]");
	tracks_describe(&timeline->tracks, out);
	text_append(out, ",\n\"kprofCoverage\": ");
	coverage_append_json(out, coverage);
	text_append(out, "\n}\n");
	return destination_write(timeline->destination, out);
}

void timeline_release(struct timeline *timeline)
{
	tracks_release(&timeline->tracks);
	buffer_release(&timeline->text);
	buffer_release(&timeline->openings);
	free(timeline->names);
	free(timeline->processes);
}
