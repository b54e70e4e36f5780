/*
 * The schemas that NVTX's payload extension registers. All that is kept of one is where its
 * payloads hold the event's message and NCCL's fields. Any thread may call these functions, and
 * they may change errno.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* This is nvtxPayloadData_t. A size of SIZE_MAX means that the caller did not count. */
struct nvtx_payload {
	uint64_t schema_id;
	size_t size;
	const char *data;
};

/* This is nvtxPayloadSchemaAttr_t. */
struct nvtx_schema;

/*
 * Returns `wanted` if a program may choose that id for a schema, enum or scope. Otherwise it
 * returns a new id.
 */
uint64_t nvtx_schemas_choose_id(uint64_t wanted);

/* Returns the schema's id, or 0 if `schema` is NULL. */
uint64_t nvtx_schemas_register(const void *domain, const struct nvtx_schema *schema);

/*
 * Returns a copy of the last message in the payloads, which the caller frees. Returns NULL if they
 * hold none that can be read.
 */
char *nvtx_schemas_copy_message(const void *domain, const struct nvtx_payload *payloads,
				size_t count);

enum nccl_field {
	NCCL_FIELD_COMMUNICATOR,
	NCCL_FIELD_BYTES,
	NCCL_FIELD_RANKS,
	NCCL_FIELD_RANK,
	NCCL_FIELD_DEVICES,
	NCCL_FIELD_PEER,
	NCCL_FIELD_COUNT
};

/*
 * Reads the first payload, if it names a communicator of NCCL's, and returns whether it does. A
 * field that it lacks is UINT64_MAX. Unlike the other functions, this one leaves errno alone.
 */
bool nvtx_schemas_read_nccl(const void *domain, const struct nvtx_payload *payloads, size_t count,
			    uint64_t fields[NCCL_FIELD_COUNT]);
