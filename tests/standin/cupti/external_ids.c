/* Keeps each thread's stacks of external correlation ids. */
#include "tests/standin/cupti/external_ids.h"

#include "tests/standin/cupti/buffers.h"
#include "tests/standin/cupti/entry.h"

#define MAX_DEPTH 128

static _Thread_local struct {
	uint64_t ids[MAX_DEPTH];
	size_t depth;
} stacks[CUPTI_EXTERNAL_CORRELATION_KIND_SIZE];

void external_ids_record(uint32_t correlation)
{
	for (size_t kind = 0; kind < CUPTI_EXTERNAL_CORRELATION_KIND_SIZE; kind++) {
		if (stacks[kind].depth == 0)
			continue;
		union record record = {
			.external = {
				.kind = CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION,
				.externalKind = (CUpti_ExternalCorrelationKind)kind,
				.externalId = stacks[kind].ids[stacks[kind].depth - 1],
				.correlationId = correlation,
			}};
		buffers_add_record(&record);
	}
}

STANDIN_EXPORT CUptiResult
cuptiActivityPushExternalCorrelationId(CUpti_ExternalCorrelationKind kind, uint64_t id)
{
	ENTER(kind);
	if (kind >= CUPTI_EXTERNAL_CORRELATION_KIND_SIZE)
		return CUPTI_ERROR_INVALID_PARAMETER;
	if (stacks[kind].depth == MAX_DEPTH)
		calls_misuse("external correlation ids are nested too deeply for the stand-in");
	stacks[kind].ids[stacks[kind].depth++] = id;
	return CUPTI_SUCCESS;
}

STANDIN_EXPORT CUptiResult cuptiActivityPopExternalCorrelationId(CUpti_ExternalCorrelationKind kind,
								 uint64_t *last_id)
{
	ENTER(kind);
	if (kind >= CUPTI_EXTERNAL_CORRELATION_KIND_SIZE)
		return CUPTI_ERROR_INVALID_PARAMETER;
	if (stacks[kind].depth == 0)
		return CUPTI_ERROR_QUEUE_EMPTY;
	stacks[kind].depth--;
	if (last_id)
		*last_id = stacks[kind].ids[stacks[kind].depth];
	return CUPTI_SUCCESS;
}
