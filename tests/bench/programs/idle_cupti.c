/* Defines the CUPTI functions that kprof calls, so that each succeeds and does no work. */
#include "tests/bench/programs/idle_cupti.h"

#include "proto/util/clock.h"

// NOLINTBEGIN(misc-unused-parameters, readability-inconsistent-declaration-parameter-name)
#pragma GCC diagnostic ignored "-Wunused-parameter"

#define AGREE(function, ...)              \
	CUptiResult function(__VA_ARGS__) \
	{                                 \
		return CUPTI_SUCCESS;     \
	}

AGREE(cuptiActivityDisable, CUpti_ActivityKind kind)
AGREE(cuptiActivityEnable, CUpti_ActivityKind kind)
AGREE(cuptiActivityFlushAll, uint32_t flag)
AGREE(cuptiActivityGetNumDroppedRecords, CUcontext context, uint32_t stream, size_t *dropped)
AGREE(cuptiActivitySetAttribute, CUpti_ActivityAttribute attribute, size_t *bytes, void *value)
AGREE(cuptiGetResultString, CUptiResult result, const char **text)
AGREE(cuptiSetThreadIdType, CUpti_ActivityThreadIdType type)
AGREE(cuptiSubscribe, CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback, void *data)
AGREE(cuptiUnsubscribe, CUpti_SubscriberHandle subscriber)

static CUpti_BuffersCallbackRequestFunc registered_request;
static CUpti_BuffersCallbackCompleteFunc registered_complete;

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
					   CUpti_BuffersCallbackCompleteFunc complete)
{
	registered_request = request;
	registered_complete = complete;
	return CUPTI_SUCCESS;
}

void idle_cupti_callbacks(CUpti_BuffersCallbackRequestFunc *request,
			  CUpti_BuffersCallbackCompleteFunc *complete)
{
	*request = registered_request;
	*complete = registered_complete;
}

CUptiResult cuptiGetVersion(uint32_t *version)
{
	*version = CUPTI_API_VERSION;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *time_ns)
{
	*time_ns = clock_wall_ns();
	return CUPTI_SUCCESS;
}

/* There are only kernels. */
CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t valid_bytes, CUpti_Activity **record)
{
	uint8_t *next = *record ? (uint8_t *)*record + sizeof(CUpti_ActivityKernel9) : buffer;
	if (next >= buffer + valid_bytes)
		return CUPTI_ERROR_MAX_LIMIT_REACHED;
	*record = (CUpti_Activity *)next;
	return CUPTI_SUCCESS;
}
// NOLINTEND(misc-unused-parameters, readability-inconsistent-declaration-parameter-name)
