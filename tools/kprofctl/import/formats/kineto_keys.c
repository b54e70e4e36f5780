/* Lists the JSON keys that are read in each place of a PyTorch trace. */
#include "tools/kprofctl/import/formats/kineto_keys.h"

#include "proto/util/array.h"
#include "tools/kprofctl/import/formats/kineto_event.h"
#include "tools/kprofctl/import/formats/producers.h"

#define PRODUCER_KEY(json_name, producer) \
	JSON_LITERAL(json_name), MEANS_PRODUCER, producer, PLACE_NONE

static const struct kineto_key document_keys[] = {
	{JSON_LITERAL("traceEvents"), .opens = PLACE_EVENTS},
	{JSON_LITERAL("deviceProperties"), .opens = PLACE_DEVICES},
	{JSON_LITERAL("distributedInfo"), .opens = PLACE_DISTRIBUTED},
	{JSON_LITERAL(KINETO_PROCESSES), .opens = PLACE_PROCESSES},
	{JSON_LITERAL("baseTimeNanoseconds"), .meaning = MEANS_BASE_TIME},
	{JSON_LITERAL("host_name"), .meaning = MEANS_HOST},
	{JSON_LITERAL("schemaVersion"), .meaning = MEANS_SCHEMA_VERSION},
	{JSON_LITERAL("WARNING"), .opens = PLACE_LOG},
	{JSON_LITERAL("ERROR"), .opens = PLACE_LOG},
	{PRODUCER_KEY("rocprofiler-sdk-tool", PRODUCER_ROCM)},
	{PRODUCER_KEY("span_indx", PRODUCER_PADDLE)},
};

#define EVENT_KEY(json_name, field) JSON_LITERAL(json_name), MEANS_EVENT_FIELD, field, PLACE_NONE

static const struct kineto_key event_keys[] = {
	{EVENT_KEY("ph", EVENT_PHASE)},
	{EVENT_KEY("cat", EVENT_CATEGORY)},
	{EVENT_KEY("name", EVENT_NAME)},
	{EVENT_KEY("pid", EVENT_PID)},
	{EVENT_KEY("tid", EVENT_TID)},
	{EVENT_KEY("ts", EVENT_START)},
	{EVENT_KEY("dur", EVENT_DURATION)},
	{JSON_LITERAL("args"), .opens = PLACE_ARGS},
	{PRODUCER_KEY("frame", PRODUCER_PROTON)},
};

#define DETAIL_KEY(id, tag, name, role, kinds, guess, unit, heading, trace_key) \
	COLUMN_IF_DETAIL(role, {EVENT_KEY(trace_key, EVENT_##id)}, )

#define NCCL_KEY(json_name, detail) JSON_LITERAL(json_name), MEANS_NCCL_DETAIL, detail, PLACE_NONE

static const struct kineto_key args_keys[] = {
	{EVENT_KEY("External id", EVENT_EXTERNAL_ID)},
	{EVENT_KEY("device", EVENT_DEVICE)},
	{EVENT_KEY("stream", EVENT_STREAM)},
	{EVENT_KEY("registers per thread", EVENT_REGISTERS)},
	{EVENT_KEY("shared memory", EVENT_SHARED_BYTES)},
	{JSON_LITERAL("grid"), .detail = EVENT_GRID, .opens = PLACE_DIMENSIONS},
	{JSON_LITERAL("block"), .detail = EVENT_BLOCK, .opens = PLACE_DIMENSIONS},
	{EVENT_KEY(KINETO_PROCESS, EVENT_PROCESS)},
	{EVENT_KEY(KINETO_NAME, EVENT_TRUE_NAME)},
	{EVENT_KEY(KINETO_CATEGORY, EVENT_TRUE_CATEGORY)},
	{EVENT_KEY(KINETO_DEPTH, EVENT_DEPTH)},
	{EVENT_KEY(KINETO_STATIC_SHARED, EVENT_STATIC_SHARED_BYTES)},
	RECORD_COLUMNS(DETAIL_KEY){NCCL_KEY("Collective name", NCCL_COLLECTIVE_NAME)},
	{NCCL_KEY("In msg nelems", NCCL_INPUT_ELEMENTS)},
	{NCCL_KEY("Out msg nelems", NCCL_OUTPUT_ELEMENTS)},
	{NCCL_KEY("dtype", NCCL_ELEMENT_TYPE)},
	{NCCL_KEY("Group size", NCCL_GROUP_SIZE)},
	{NCCL_KEY("Process Group Name", NCCL_GROUP_NAME)},
	{NCCL_KEY("Process Group Ranks", NCCL_GROUP_RANKS)},
	/* What follows is for other profilers' traces, and so comes last. */
	{EVENT_KEY("correlation id", EVENT_PADDLE_CORRELATION)},
	{JSON_LITERAL("name"), .meaning = MEANS_TRACK_NAME},
	{PRODUCER_KEY("call_stack", PRODUCER_PROTON)},
	{PRODUCER_KEY("Task Type", PRODUCER_ASCEND)},
	{PRODUCER_KEY("block_x", PRODUCER_ONNX_RUNTIME)},
	{PRODUCER_KEY("BeginNs", PRODUCER_ROCM)},
	{PRODUCER_KEY("DurationNs", PRODUCER_ROCM)},
	{JSON_LITERAL("desc"), .meaning = MEANS_DESCRIPTION},
	{PRODUCER_KEY("hlo_op", PRODUCER_XLA)},
	{PRODUCER_KEY("hlo_module", PRODUCER_XLA)},
	{PRODUCER_KEY("kernel_details", PRODUCER_XLA)},
};

#define LIMIT_KEY(json_name, field)                                                        \
	JSON_LITERAL(json_name), MEANS_DEVICE_LIMIT, offsetof(Kprof__DeviceLimits, field), \
		PLACE_NONE

static const struct kineto_key device_keys[] = {
	{JSON_LITERAL("id"), .meaning = MEANS_DEVICE_ID},
	{JSON_LITERAL("name"), .meaning = MEANS_DEVICE_NAME},
	{LIMIT_KEY("computeMajor", compute_major)},
	{LIMIT_KEY("computeMinor", compute_minor)},
	{LIMIT_KEY("numSms", multiprocessors)},
	{LIMIT_KEY("smCount", multiprocessors)},
	{LIMIT_KEY("warpSize", warp_size)},
	{LIMIT_KEY("maxThreadsPerBlock", threads_per_block)},
	{LIMIT_KEY("maxThreadsPerMultiprocessor", threads_per_multiprocessor)},
	{LIMIT_KEY("regsPerBlock", registers_per_block)},
	{LIMIT_KEY("regsPerMultiprocessor", registers_per_multiprocessor)},
	{LIMIT_KEY("sharedMemPerBlock", shared_bytes_per_block)},
	{LIMIT_KEY("sharedMemPerBlockOptin", shared_bytes_per_block_optin)},
	{LIMIT_KEY("sharedMemPerMultiprocessor", shared_bytes_per_multiprocessor)},
	{LIMIT_KEY("maxSharedMemoryPerMultiProcessor", shared_bytes_per_multiprocessor)},
};

static const struct kineto_key distributed_keys[] = {
	{JSON_LITERAL("rank"), .meaning = MEANS_RANK},
	{JSON_LITERAL("world_size"), .meaning = MEANS_WORLD_SIZE},
};

static const struct kineto_key process_keys[] = {
	{JSON_LITERAL("id"), .meaning = MEANS_PROCESS_ID},
	{JSON_LITERAL("pid"), .meaning = MEANS_PROCESS_PID},
	{JSON_LITERAL("rank"), .meaning = MEANS_PROCESS_RANK},
	{JSON_LITERAL("host"), .meaning = MEANS_PROCESS_HOST},
};

static const struct {
	const struct kineto_key *keys;
	size_t count;
} keys_by_place[PLACE_COUNT] = {
	[PLACE_DOCUMENT] = {document_keys, ARRAY_LENGTH(document_keys)},
	[PLACE_EVENT] = {event_keys, ARRAY_LENGTH(event_keys)},
	[PLACE_ARGS] = {args_keys, ARRAY_LENGTH(args_keys)},
	[PLACE_DEVICE] = {device_keys, ARRAY_LENGTH(device_keys)},
	[PLACE_DISTRIBUTED] = {distributed_keys, ARRAY_LENGTH(distributed_keys)},
	[PLACE_PROCESS] = {process_keys, ARRAY_LENGTH(process_keys)},
};

const struct kineto_key *kineto_keys(enum place place, size_t *count)
{
	*count = keys_by_place[place].count;
	return keys_by_place[place].keys;
}

/* A trace has millions of keys, so each place has a hash table, in which NULL ends a search. */
#define SLOTS 256
_Static_assert(ARRAY_LENGTH(args_keys) < SLOTS / 4, "the longest list leaves most slots free");
static const struct kineto_key *tables[PLACE_COUNT][SLOTS];

/* Returns the slot that has the name, which must not be empty, or else a free one for it. */
static const struct kineto_key **find_slot(enum place place, struct json_value json_name)
{
	const uint8_t *text = (const uint8_t *)json_name.text;
	size_t at = text[0] * 5U + text[json_name.length - 1] * 31U + json_name.length * 67U;
	for (;; at++) {
		const struct kineto_key **slot = &tables[place][at % SLOTS];
		if (!*slot || json_value_equals(json_name, (*slot)->json_name))
			return slot;
	}
}

void kineto_keys_init(void)
{
	for (enum place place = 0; place < PLACE_COUNT; place++) {
		for (size_t i = 0; i < keys_by_place[place].count; i++) {
			const struct kineto_key *key = &keys_by_place[place].keys[i];
			*find_slot(place, key->json_name) = key;
		}
	}
}

const struct kineto_key *kineto_key_find(enum place place, struct json_value json_name)
{
	return json_name.length ? *find_slot(place, json_name) : NULL;
}
