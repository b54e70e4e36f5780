/*
 * Describes calls to NVTX as NCCL does, with its domain, names and schemas. It reads one command
 * from each line of its input:
 *
 *   init ID SIZE RANK | split ID PARENT_SIZE PARENT_RANK | destroy ID | group | end
 *   call OPERATION ID BYTES [TIMES [PEER]]
 *   kernel NAME STREAM START_NS DURATION_NS [GRAPH]      a START_NS of 0 is now
 *   clock                                                later kernels start that long after now
 *   threads TIMES                                        four threads make calls at once
 *   malformed ID                                         calls whose payloads cannot be read
 *   sleep MS | flush | say TEXT | raise SIGNAL | fork    after a fork the child reads on
 */
#include <kprof.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "tests/standin/quiet_fork.h"

#define THREADS 4
#define CALL_SCHEMA (NVTX_PAYLOAD_SCHEMA_ID_STATIC_START + 5)
#define RANK_SCHEMA NVTX_PAYLOAD_SCHEMA_ID_STATIC_START
#define ENTRY(owner, field, kind, text)                                 \
	{                                                               \
		.type = NVTX_PAYLOAD_ENTRY_TYPE_##kind, .name = (text), \
		.offset = offsetof(struct owner, field)                 \
	}

struct call {
	uint64_t communicator;
	size_t bytes;
	int peer;
};

struct rank {
	uint64_t communicator;
	int size;
	int rank;
};

static nvtxDomainHandle_t domain;
static uint64_t origin_ns;

static void add_schema(uint64_t id, const nvtxPayloadSchemaEntry_t entries[3], size_t bytes)
{
	nvtxPayloadSchemaAttr_t schema = {
		.fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE |
			     NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
			     NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES |
			     NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE |
			     NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID,
		.type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC,
		.entries = entries,
		.numEntries = 3,
		.payloadStaticSize = bytes,
		.schemaId = id,
	};
	nvtxPayloadSchemaRegister(domain, &schema);
}

static void register_schemas(void)
{
	domain = nvtxDomainCreateA("NCCL");
	add_schema(CALL_SCHEMA,
		   (nvtxPayloadSchemaEntry_t[]){
			   ENTRY(call, communicator, UINT64, "NCCL communicator ID"),
			   ENTRY(call, bytes, SIZE, "Message size [bytes]"),
			   ENTRY(call, peer, INT, "Peer rank")},
		   sizeof(struct call));
	add_schema(RANK_SCHEMA,
		   (nvtxPayloadSchemaEntry_t[]){
			   ENTRY(rank, communicator, UINT64, "NCCL communicator ID"),
			   ENTRY(rank, size, INT, "No. of ranks"), ENTRY(rank, rank, INT, "Rank")},
		   sizeof(struct rank));
}

static void run_function(const char *name, const nvtxPayloadData_t *at_begin,
			 const nvtxPayloadData_t *at_end, uint64_t times)
{
	nvtxEventAttributes_t attributes = {.version = NVTX_VERSION,
					    .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
					    .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
					    .message.registered =
						    nvtxDomainRegisterStringA(domain, name)};
	if (at_begin) {
		attributes.payloadType = NVTX_PAYLOAD_TYPE_EXT;
		attributes.reserved0 = 1;
		attributes.payload.ullValue = (uintptr_t)at_begin;
	}
	for (uint64_t i = 0; i < times; i++) {
		nvtxDomainRangePushEx(domain, &attributes);
		if (at_end)
			nvtxRangePopPayload(domain, at_end, 1);
		else
			nvtxDomainRangePop(domain);
	}
}

static void record_kernel(const char *name, const uint64_t *numbers)
{
	uint64_t start_ns = origin_ns + numbers[1] ?: clock_wall_ns();
	kprof_kernel_record(&(struct kprof_kernel){.size = sizeof(struct kprof_kernel),
						   .name = name,
						   .stream = numbers[0],
						   .start_ns = start_ns,
						   .end_ns = start_ns + numbers[2],
						   .graph = numbers[3]});
}

/* Communicator 1 is shared, and the thread's own has the id 100 plus its stream. */
static void *call_from_thread(void *context)
{
	const uint64_t *stream_and_times = context;
	struct rank rank = {100 + stream_and_times[0], 2, 0};
	nvtxPayloadData_t of_rank = {RANK_SCHEMA, sizeof(rank), &rank};
	struct call calls[] = {{1, 8, 0}, {rank.communicator, 8, 0}};
	run_function("ncclCommInitRank", NULL, &of_rank, 1);
	for (uint64_t i = 0; i < stream_and_times[1]; i++) {
		run_function("ncclGroupStart", NULL, NULL, 1);
		for (size_t j = 0; j < ARRAY_LENGTH(calls); j++)
			run_function("ncclAllReduce",
				     &(nvtxPayloadData_t){CALL_SCHEMA, sizeof(*calls), &calls[j]},
				     NULL, 1);
		run_function("ncclGroupEnd", NULL, NULL, 1);
		record_kernel("ncclDevKernel_AllReduce",
			      (uint64_t[]){stream_and_times[0], 0, 5, 0});
		if (i % 100 == 0)
			kprof_flush(60000);
	}
	run_function("ncclCommDestroy", &of_rank, NULL, 1);
	return NULL;
}

static void run_threads(uint64_t times)
{
	pthread_t threads[THREADS];
	uint64_t contexts[THREADS][2];
	for (uint64_t i = 0; i < THREADS; i++) {
		contexts[i][0] = i;
		contexts[i][1] = times;
		if (pthread_create(&threads[i], NULL, call_from_thread, contexts[i]) != 0)
			exit(1);
	}
	for (uint64_t i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void call_malformed(uint64_t id)
{
	struct call call = {id, 8, 0};
	struct rank negative = {id, -4, -1};
	uint64_t only_id = id;
	const nvtxPayloadData_t payloads[] = {
		{CALL_SCHEMA, sizeof(call), NULL},          {CALL_SCHEMA, 0, &call},
		{CALL_SCHEMA, sizeof(only_id), &only_id},   {CALL_SCHEMA + 1, sizeof(call), &call},
		{RANK_SCHEMA, sizeof(negative), &negative},
	};
	for (size_t i = 0; i < ARRAY_LENGTH(payloads); i++) {
		run_function("ncclAllReduce", &payloads[i], &payloads[i], 1);
		run_function("ncclCommInitRank", NULL, &payloads[i], 1);
	}
	const char *names[] = {"",         "nccl",         "ncclConfig",
			       "ncclComm", "ncclGroupEnd", "ncclAllReduc"};
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		run_function(names[i], &(nvtxPayloadData_t){CALL_SCHEMA, sizeof(call), &call}, NULL,
			     1);
}

static void go_on_in_child(void)
{
	pid_t child = quiet_fork();
	int status;
	if (child && waitpid(child, &status, 0) == child)
		exit(status != 0);
}

static void run_command(const char *verb, const char *word, const uint64_t *numbers)
{
	uint64_t first = strtoull(word, NULL, 0);
	struct rank rank = {first, (int)numbers[0], (int)numbers[1]};
	nvtxPayloadData_t of_rank = {RANK_SCHEMA, sizeof(rank), &rank};
	if (strcmp(verb, "call") == 0) {
		char name[64];
		snprintf(name, sizeof(name), "nccl%s", word);
		struct call call = {numbers[0], numbers[1], (int)numbers[3]};
		run_function(name, &(nvtxPayloadData_t){CALL_SCHEMA, sizeof(call), &call}, NULL,
			     numbers[2] ?: 1);
	} else if (strcmp(verb, "init") == 0) {
		run_function("ncclCommInitRank", NULL, &of_rank, 1);
	} else if (strcmp(verb, "split") == 0) {
		run_function("ncclCommSplit", NULL, &of_rank, 1);
	} else if (strcmp(verb, "destroy") == 0) {
		run_function("ncclCommDestroy", &of_rank, NULL, 1);
	} else if (strcmp(verb, "group") == 0) {
		run_function("ncclGroupStart", NULL, NULL, 1);
	} else if (strcmp(verb, "end") == 0) {
		run_function("ncclGroupEnd", NULL, NULL, 1);
	} else if (strcmp(verb, "kernel") == 0) {
		record_kernel(word, numbers);
	} else if (strcmp(verb, "threads") == 0) {
		run_threads(first);
	} else if (strcmp(verb, "malformed") == 0) {
		call_malformed(first);
	} else if (strcmp(verb, "clock") == 0) {
		origin_ns = clock_wall_ns();
	} else if (strcmp(verb, "sleep") == 0) {
		usleep((useconds_t)first * 1000);
	} else if (strcmp(verb, "flush") == 0) {
		kprof_flush(60000);
	} else if (strcmp(verb, "say") == 0) {
		puts(word);
	} else if (strcmp(verb, "raise") == 0) {
		raise((int)first);
	} else if (strcmp(verb, "fork") == 0) {
		go_on_in_child();
	} else {
		fprintf(stderr, "unknown command %s\n", verb);
		exit(2);
	}
}

int main(void)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	register_schemas();
	for (char line[1024]; fgets(line, sizeof(line), stdin);) {
		const char *verb = strtok(line, " \n");
		const char *word = strtok(NULL, " \n") ?: "";
		uint64_t numbers[4];
		for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
			numbers[i] = strtoull(strtok(NULL, " \n") ?: "0", NULL, 0);
		if (verb)
			run_command(verb, word, numbers);
	}
	return 0;
}
