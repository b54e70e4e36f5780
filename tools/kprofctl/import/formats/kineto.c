/*
 * Parses a PyTorch trace as a stream, without building a tree. The JSON callbacks keep a stack of
 * the places (kineto_keys.h) that they are in, and skip every other value:
 *
 *     document -+- events ---- event -- args -- dimensions
 *               +- devices --- device
 *               +- processes - process
 *               +- distributed
 *               +- log
 *
 * A finished event becomes a record, which reaches the spool through launch_join.h.
 */
#include "tools/kprofctl/import/formats/kineto.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "tools/kprofctl/import/formats/kineto_event.h"
#include "tools/kprofctl/import/formats/kineto_keys.h"
#include "tools/kprofctl/import/formats/launch_join.h"
#include "tools/kprofctl/import/formats/producers.h"
#include "tools/kprofctl/import/io/bounded_text.h"
#include "tools/kprofctl/import/json/json_stream.h"

/* The root, then document, events, event, args and dimensions. */
#define PLACES_MAX 6

struct reader {
	struct spool *spool;
	struct spool_facts *facts;
	struct launch_join *join;
	/* These are for the events that have a rank in their pid. The first of them makes the join.
	 */
	struct merged_ranks merged;
	struct launch_join *merged_join;
	/* Why a callback stopped the parser: the spool failed, or the file is wrong. */
	int spool_rc;
	const char *content_error;
	struct json_fault first_fault; /* among those of skipped events */

	enum place places[PLACES_MAX];
	size_t depth;
	size_t ignored_depth;         /* how far inside a value of no interest */
	const struct kineto_key *key; /* of the value that comes next */
	int dimension;

	struct kineto_event event;
	struct spool_device device;
	struct spool_process process;

	bool has_event_list; /* under its name, as opposed to a bare array */
	bool has_kineto_header;
	bool has_phases;
	bool has_calls;
	/* There are GPU events in the categories of today's PyTorch, or in those that others use
	 * too. */
	bool has_gpu_events;
	bool has_old_gpu_events;
	enum producer producer; /* the first other profiler of which there is a sign */
	uint64_t events;
	uint64_t records;
	int64_t first_nonzero_start_ns;
	/* This has the pid of each device's latest event plus 1, or 0 before the first. */
	uint32_t device_pids[LIMIT_DEVICES];
};

/* Keeps a result of the spool, and returns whether the parser should go on. */
static int check(struct reader *reader, int rc)
{
	reader->spool_rc = rc;
	return rc >= 0;
}

static int reject(struct reader *reader, const char *content_error)
{
	reader->content_error = content_error;
	return 0;
}

static void note_producer(struct reader *reader, enum producer producer)
{
	if (reader->producer == PRODUCER_NONE)
		reader->producer = producer;
}

static int add_merged_record(struct reader *reader, struct spool_record *record)
{
	if (!reader->merged_join && !(reader->merged_join = launch_join_new(reader->spool, true)))
		return -ENOMEM;
	reader->facts->is_merged = true;
	bool on_host = kind_family(record->kind) != FAMILY_GPU;
	if (on_host)
		spool_add_former_process(reader->spool, record->process);
	int rc = merged_ranks_find(&reader->merged, reader->spool, &reader->event.label, on_host,
				   &record->process);
	return rc < 0 ? rc : launch_join_add(reader->merged_join, record);
}

static void note_kind(struct reader *reader, Kprof__Kind kind)
{
	reader->has_calls |= kind == KPROF__KIND__KIND_LAUNCH;
	if (kind_family(kind) != FAMILY_GPU)
		return;
	if (islower((uint8_t)kineto_event_category(&reader->event).text[0]))
		reader->has_gpu_events = true;
	else
		reader->has_old_gpu_events = true;
}

/* PyTorch gives each device one pid, so a second one is the sign of a merged trace. */
static void note_pid_of_device(struct reader *reader, const struct spool_record *record)
{
	if (record->device >= LIMIT_DEVICES || reader->event.values[EVENT_PID] == VALUE_UNKNOWN)
		return;
	uint32_t *seen = &reader->device_pids[record->device];
	uint32_t pid = (uint32_t)reader->event.values[EVENT_PID] + 1;
	reader->facts->has_mixed_pids |= *seen && *seen != pid;
	*seen = pid;
}

/* It takes the same way as its kernel has, and so gets the same process. */
static int add_collective(struct reader *reader, struct spool_record record)
{
	const struct kineto_event *event = &reader->event;
	int rc = nccl_kernel_convert(reader->spool, event->name.data, event->name.length,
				     &event->nccl, &record);
	if (rc <= 0)
		return rc;
	if (event->values[EVENT_PROCESS] != VALUE_UNKNOWN)
		return spool_add(reader->spool, &record);
	return launch_join_add(event->has_label ? reader->merged_join : reader->join, &record);
}

static int end_event(struct reader *reader)
{
	struct spool_record record;
	reader->has_phases |= reader->event.values[EVENT_PHASE] != VALUE_UNKNOWN;
	int rc = kineto_event_end(&reader->event, reader->events++, reader->spool, &record);
	if (!reader->event.category)
		note_producer(reader, producer_of_category(kineto_event_category(&reader->event)));
	if (rc <= 0)
		return rc;
	reader->records++;
	note_kind(reader, record.kind);
	if (record.start_ns && record.start_ns < reader->first_nonzero_start_ns)
		reader->first_nonzero_start_ns = record.start_ns;
	bool is_export = reader->event.values[EVENT_PROCESS] != VALUE_UNKNOWN;
	if (is_export) {
		rc = spool_add(reader->spool, &record);
	} else if (reader->event.has_label) {
		rc = add_merged_record(reader, &record);
	} else {
		note_pid_of_device(reader, &record);
		rc = launch_join_add(reader->join, &record);
	}
	if (rc >= 0 && !is_export)
		rc = kineto_event_add_sync(&reader->event, reader->spool, record);
	return rc < 0 ? rc : add_collective(reader, record);
}

static int end_process(struct reader *reader)
{
	struct spool_process *process;
	if (reader->process.id == PROCESS_UNKNOWN)
		return 0;
	int rc = spool_process(reader->spool, reader->process.id, &process);
	if (rc < 0)
		return rc;
	process->pid = reader->process.pid;
	process->rank = reader->process.rank;
	memcpy(process->host, reader->process.host, sizeof(process->host));
	return 0;
}

/* Kineto copies its log into the trace. Only a few of its messages are about lost events. */
static int take_log_message(struct reader *reader, struct json_value message)
{
	static const char *const signs[] = {"Exceeded max", "ropped", "stopped early",
					    "stopped by GPU profiler"};
	char *kept = reader->facts->declared_loss;
	for (size_t i = 0; !*kept && i < ARRAY_LENGTH(signs); i++)
		if (memmem(message.text, message.length, signs[i], strlen(signs[i])))
			spool_declare_loss(reader->spool, message.text, message.length);
	return 1;
}

static int take_value(struct reader *reader, const struct kineto_key *key, struct json_value value)
{
	struct spool_facts *facts = reader->facts;
	struct spool_device *device = &reader->device;
	struct spool_process *process = &reader->process;
	switch (key->meaning) {
	case MEANS_EVENT_FIELD:
		kineto_event_set(&reader->event, key->detail, value);
		break;
	case MEANS_NCCL_DETAIL:
		nccl_details_set(&reader->event.nccl, key->detail, value);
		break;
	case MEANS_DEVICE_LIMIT:
		spool_set_limit(device, (size_t)key->detail,
				json_value_unsigned(value, UINT32_MAX));
		break;
	case MEANS_DEVICE_ID:
		device->ordinal = (uint32_t)json_value_unsigned(value, UINT32_MAX);
		break;
	case MEANS_DEVICE_NAME:
		return check(reader, bounded_text_set(device->name, value.text, value.length));
	case MEANS_PROCESS_ID:
		process->id = (uint32_t)json_value_unsigned(value, INT32_MAX);
		break;
	case MEANS_PROCESS_PID:
		process->pid = json_value_unsigned(value, INT32_MAX);
		break;
	case MEANS_PROCESS_RANK:
		process->rank = json_value_unsigned(value, INT32_MAX);
		break;
	case MEANS_PROCESS_HOST:
		return check(reader, bounded_text_set(process->host, value.text, value.length));
	case MEANS_HOST:
		return check(reader, bounded_text_set(facts->host, value.text, value.length));
	case MEANS_BASE_TIME:
		facts->origin_ns = json_value_unsigned(value, LIMIT_TIME_NS);
		if (facts->origin_ns != VALUE_UNKNOWN)
			break;
		reader->has_kineto_header = true;
		return reject(reader, "baseTimeNanoseconds is not a time");
	case MEANS_WORLD_SIZE:
		facts->world_size = json_value_unsigned(value, INT32_MAX);
		break;
	case MEANS_RANK:
		facts->rank = (uint32_t)json_value_unsigned(value, INT32_MAX);
		facts->has_rank = facts->rank <= INT32_MAX;
		break;
	case MEANS_SCHEMA_VERSION:
		reader->has_kineto_header = true;
		break;
	case MEANS_TRACK_NAME:
		note_producer(reader, producer_of_track(value));
		break;
	case MEANS_DESCRIPTION:
		/* rpd describes every event, and gives none a category. */
		if (!kineto_event_category(&reader->event).length)
			note_producer(reader, PRODUCER_ROCM);
		break;
	case MEANS_PRODUCER:
	case MEANS_NOTHING:
		break;
	}
	return 1;
}

static int on_number(void *context, const char *text, size_t length)
{
	struct reader *reader = context;
	struct json_value value = {text, length};
	if (reader->ignored_depth)
		return 1;
	switch (reader->places[reader->depth]) {
	case PLACE_EVENTS:
		return reject(reader, "an event is not an object");
	case PLACE_DIMENSIONS:
		if (reader->dimension < 3)
			kineto_event_set(&reader->event, reader->key->detail + reader->dimension++,
					 value);
		return 1;
	case PLACE_LOG:
		return take_log_message(reader, value);
	case PLACE_DEVICES:
	case PLACE_PROCESSES:
		return 1;
	default:
		return reader->key ? take_value(reader, reader->key, value) : 1;
	}
}

static int on_string(void *context, const unsigned char *text, size_t length)
{
	return on_number(context, (const char *)text, length);
}

static int on_key(void *context, const unsigned char *text, size_t length)
{
	struct reader *reader = context;
	if (reader->ignored_depth)
		return 1;
	enum place place = reader->places[reader->depth];
	struct json_value json_name = {(const char *)text, length};
	/* The phase and the category tell how an unwanted event is counted. */
	bool wanted = place != PLACE_EVENT || !reader->event.unwanted ||
		      json_value_equals(json_name, (struct json_value)JSON_LITERAL("ph")) ||
		      json_value_equals(json_name, (struct json_value)JSON_LITERAL("cat"));
	reader->key = wanted ? kineto_key_find(place, json_name) : NULL;
	if (reader->key && reader->key->meaning == MEANS_PRODUCER)
		note_producer(reader, (enum producer)reader->key->detail);
	return 1;
}

/* Returns the place that the object or array beginning here opens. */
static enum place place_of_value(const struct reader *reader, bool is_array)
{
	enum place place = reader->key ? reader->key->opens : PLACE_NONE;
	switch (reader->places[reader->depth]) {
	case PLACE_NONE:
		return is_array ? PLACE_EVENTS : PLACE_DOCUMENT;
	case PLACE_EVENTS:
		place = PLACE_EVENT;
		break;
	case PLACE_DEVICES:
		place = PLACE_DEVICE;
		break;
	case PLACE_PROCESSES:
		place = PLACE_PROCESS;
		break;
	case PLACE_DIMENSIONS:
	case PLACE_LOG:
		return PLACE_NONE;
	default:
		break;
	}
	bool wants_array = place == PLACE_EVENTS || place == PLACE_DEVICES ||
			   place == PLACE_PROCESSES || place == PLACE_DIMENSIONS ||
			   place == PLACE_LOG;
	return is_array == wants_array ? place : PLACE_NONE;
}

static int enter(struct reader *reader, bool is_array)
{
	enum place place = reader->ignored_depth ? PLACE_NONE : place_of_value(reader, is_array);
	switch (place) {
	case PLACE_NONE:
		if (reader->ignored_depth++ == 0 && reader->places[reader->depth] == PLACE_EVENTS)
			return reject(reader, "an event is not an object");
		return 1;
	case PLACE_EVENTS:
		reader->has_event_list = reader->depth > 0;
		break;
	case PLACE_EVENT:
		kineto_event_begin(&reader->event);
		break;
	case PLACE_DIMENSIONS:
		reader->dimension = 0;
		break;
	case PLACE_DEVICES:
		reader->has_kineto_header = true;
		break;
	case PLACE_DEVICE:
		reader->device = (struct spool_device){.process = PROCESS_UNKNOWN,
						       .ordinal = LIMIT_DEVICES,
						       .limits = KPROF__DEVICE_LIMITS__INIT};
		break;
	case PLACE_PROCESSES:
		reader->facts->is_export = true;
		break;
	case PLACE_PROCESS:
		reader->process = (struct spool_process){
			.id = PROCESS_UNKNOWN, .pid = VALUE_UNKNOWN, .rank = VALUE_UNKNOWN};
		break;
	default:
		break;
	}
	reader->places[++reader->depth] = place;
	return 1;
}

static int on_object(void *context)
{
	return enter(context, false);
}

static int on_array(void *context)
{
	return enter(context, true);
}

static int on_end(void *context)
{
	struct reader *reader = context;
	if (reader->ignored_depth) {
		reader->ignored_depth--;
		return 1;
	}
	enum place place = reader->places[reader->depth--];
	if (place == PLACE_EVENT)
		return check(reader, end_event(reader));
	if (place == PLACE_DEVICE)
		return check(reader, spool_add_device(reader->spool, &reader->device));
	return place == PLACE_PROCESS ? check(reader, end_process(reader)) : 1;
}

static const yajl_callbacks callbacks = {
	.yajl_number = on_number,
	.yajl_string = on_string,
	.yajl_map_key = on_key,
	.yajl_start_map = on_object,
	.yajl_start_array = on_array,
	.yajl_end_map = on_end,
	.yajl_end_array = on_end,
};

/* Returns the depth of PLACE_EVENTS if the parser is inside an event, or else 0. */
static size_t depth_of_open_event_list(const struct reader *reader)
{
	for (size_t depth = 1; depth < reader->depth; depth++)
		if (reader->places[depth] == PLACE_EVENTS)
			return depth;
	return 0;
}

static enum json_resume on_fault(void *context, const struct json_fault *fault)
{
	struct reader *reader = context;
	/* Proton writes a whole document for each stream. */
	if (fault->kind == JSON_FAULT_AFTER_END)
		return reader->producer == PRODUCER_PROTON ? JSON_RESUME_AS_NEW_TEXT
							   : JSON_RESUME_NOT;
	size_t depth = depth_of_open_event_list(reader);
	if (!depth)
		return JSON_RESUME_NOT;
	struct spool_facts *facts = reader->facts;
	reader->has_phases |= reader->event.values[EVENT_PHASE] != VALUE_UNKNOWN;
	if (facts->unreadable_events++ == 0) {
		reader->first_fault = *fault;
		snprintf(facts->first_unreadable, sizeof(facts->first_unreadable), "%s: %s",
			 fault->place, fault->cause);
	}
	reader->depth = depth;
	reader->ignored_depth = 0;
	reader->key = NULL;
	return depth == 1 ? JSON_RESUME_IN_BARE_ARRAY : JSON_RESUME_IN_MEMBER_ARRAY;
}

/* The format lets a bare array go without its last bracket, so that a program can just append. */
static bool is_open_array(const struct reader *reader, const struct json_fault *fault)
{
	return fault->kind == JSON_FAULT_CUT_OFF && reader->depth == 1 &&
	       reader->places[1] == PLACE_EVENTS && reader->events;
}

/* Returns whether another profiler wrote the file, in a way that kprof would misread. */
static bool is_foreign(const struct reader *reader)
{
	if (reader->producer == PRODUCER_NONE || reader->has_gpu_events || reader->facts->is_export)
		return false;
	if (reader->producer == PRODUCER_PADDLE)
		return !reader->records;
	if (reader->has_kineto_header && reader->records)
		return reader->producer == PRODUCER_ASCEND && !reader->has_old_gpu_events;
	return true;
}

static int explain_fault(const struct reader *reader, const struct json_fault *fault,
			 struct input *input, struct failure *failure)
{
	const char *cause = reader->content_error ?: fault->cause;
	if (fault->kind == JSON_FAULT_EMPTY)
		return input_refuse(failure, cause);
	if (reader->producer != PRODUCER_PADDLE && is_foreign(reader))
		return producer_refuse(reader->producer, failure);
	if (fault->kind == JSON_FAULT_CUT_OFF && (reader->depth || reader->records))
		return failure_set(failure, -EBADMSG, "cut off at %s: %s", fault->place, cause);
	if (!reader->has_event_list && !reader->has_kineto_header && !reader->has_phases) {
		char text[sizeof(*fault) + 32];
		snprintf(text, sizeof(text), "%s at %s (%s)",
			 reader->content_error ? "other JSON" : "no JSON", fault->place, cause);
		return input_refuse(failure, text);
	}
	/* Damage to compressed data shows as bad JSON long before the checksum comes. */
	int rc = input_verify(input);
	return rc < 0 ? rc
		      : failure_set(failure, -EBADMSG, "damaged at %s: %s", fault->place, cause);
}

static int finish(struct reader *reader, struct failure *failure)
{
	if (is_foreign(reader))
		return producer_refuse(reader->producer, failure);
	if (!reader->records && !reader->has_event_list && !reader->has_phases)
		return input_refuse(failure, "it is JSON, but has no traceEvents");
	if (!reader->records && reader->events && !reader->has_kineto_header)
		return input_refuse(failure,
				    "none of its events is a kernel, an operator or a launch call");

	/* Kineto writes a missing timestamp as 0, but a trace that was shifted begins there. */
	int64_t first_ns = reader->first_nonzero_start_ns;
	reader->facts->zero_start_is_missing =
		!reader->facts->is_export && first_ns != INT64_MAX && first_ns > (int64_t)HOUR_NS;
	if (reader->has_calls)
		reader->facts->gpu_advice =
			"its runtime calls were traced, and no GPU work was recorded";
	else if (reader->producer == PRODUCER_PADDLE)
		reader->facts->gpu_advice = "Paddle records it only with ProfilerTarget.GPU";
	merged_ranks_number(&reader->merged);
	int rc = launch_join_finish(reader->join);
	if (rc == 0 && reader->merged_join)
		rc = launch_join_finish(reader->merged_join);
	return rc < 0 ? spool_explain(rc, failure) : 0;
}

int kineto_read(struct input *input, struct spool *spool, struct failure *failure)
{
	struct reader reader = {
		.spool = spool,
		.facts = spool_facts(spool),
		.join = launch_join_new(spool, false),
		.first_nonzero_start_ns = INT64_MAX,
	};
	if (!reader.join)
		return spool_explain(-ENOMEM, failure);

	kineto_keys_init();
	reader.facts->gpu_advice = "PyTorch records it only with ProfilerActivity.CUDA";
	struct json_fault fault;
	const struct json_handler handler = {&callbacks, on_fault, &reader};
	int rc = json_stream_parse(input, &handler, &fault, failure);
	if (is_open_array(&reader, &fault)) {
		fault.kind = JSON_FAULT_NONE;
		rc = 0;
	}
	if (rc == 0 && !reader.records && reader.facts->unreadable_events)
		fault = reader.first_fault;
	if (reader.spool_rc < 0)
		rc = spool_explain(reader.spool_rc, failure);
	else if (fault.kind != JSON_FAULT_NONE)
		rc = explain_fault(&reader, &fault, input, failure);
	else if (rc == 0)
		rc = finish(&reader, failure);
	kineto_event_release(&reader.event);
	launch_join_free(reader.join);
	launch_join_free(reader.merged_join);
	merged_ranks_release(&reader.merged);
	return rc;
}
