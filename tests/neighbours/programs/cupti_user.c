/* A profiler's library that links to CUPTI, and calls each function that kprof hooks. */
#include <cupti_activity.h>

#define POOL_LIMIT CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT

static void CUPTIAPI ignore_call(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id,
				 const void *details)
{
}

static void CUPTIAPI request(uint8_t **buffer, size_t *bytes, size_t *max_records)
{
	static _Alignas(8) uint8_t only[4096];
	*buffer = only;
	*bytes = sizeof(only);
	*max_records = 0;
}

static void CUPTIAPI complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t bytes,
			      size_t valid_bytes)
{
}

static uint64_t CUPTIAPI read_clock(void)
{
	return 1;
}

/* Makes a profiler's calls, right and wrong, and passes on what each returned. */
void make_calls(void (*report)(const char *call, int result))
{
#define REPORT(call) report(#call, (int)(call))
	CUpti_SubscriberHandle subscriber;
	size_t dropped, limit = 100, limit_bytes = sizeof(limit);
	REPORT(cuptiSubscribe(NULL, ignore_call, NULL));
	REPORT(cuptiSubscribe(&subscriber, ignore_call, NULL));
	REPORT(cuptiActivityRegisterTimestampCallback(read_clock));
	REPORT(cuptiActivityRegisterCallbacks(NULL, NULL));
	REPORT(cuptiActivityRegisterCallbacks(request, complete));
	REPORT(cuptiActivitySetAttribute(POOL_LIMIT, NULL, NULL));
	REPORT(cuptiActivitySetAttribute(POOL_LIMIT, &limit_bytes, &limit));
	REPORT(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_FORCE_INT));
	REPORT(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
	REPORT(cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
	REPORT(cuptiActivityFlushAll(0));
	REPORT(cuptiActivityGetNumDroppedRecords(NULL, 0, NULL));
	REPORT(cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped));
	REPORT(cuptiFinalize());
}
