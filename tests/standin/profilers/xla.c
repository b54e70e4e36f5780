/* Uses CUPTI as XLA's CuptiTracer does under jax.profiler. */
#include "proto/util/array.h"
#include "tests/standin/profilers/tally.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define BUFFER_BYTES (32 << 10)
#define CUPTI(function) PROFILER_DLSYM(library, function)

static const CUpti_ActivityKind kinds[] = {
	CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
	CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_OVERHEAD, CUPTI_ACTIVITY_KIND_MEMSET};

static void *library;
static CUpti_SubscriberHandle subscriber;

/* Guards all below. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct tally tally = {.kinds = kinds, .kind_count = ARRAY_LENGTH(kinds), .ticks_per_ns = 1};
static struct buffer_list *out, *pool;

static void request(uint8_t **buffer, size_t *size, size_t *max_records)
{
	pthread_mutex_lock(&lock);
	*buffer = buffer_list_pop(&pool) ?: malloc(BUFFER_BYTES);
	buffer_list_push(&out, *buffer, 0);
	pthread_mutex_unlock(&lock);
	memset(*buffer, 0, BUFFER_BYTES);
	*size = BUFFER_BYTES;
	*max_records = 0;
}

/* Every buffer goes to the pool, whoever supplied it and whatever its size. */
static void complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
	(void)size;
	size_t dropped = 0;
	if (used)
		CUPTI(cuptiActivityGetNumDroppedRecords)(context, stream, &dropped);
	pthread_mutex_lock(&lock);
	tally.profile.dropped += dropped;
	tally.profile.foreign_buffers += !buffer_list_remove(&out, buffer);
	tally_buffer(&tally, buffer, used);
	buffer_list_push(&pool, buffer, 0);
	pthread_mutex_unlock(&lock);
}

static void on_callback(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId call,
			const void *details)
{
	(void)data, (void)domain, (void)call, (void)details;
}

static void switch_callbacks(bool on)
{
	PROFILER_REQUIRE(CUPTI(cuptiEnableCallback)(on, subscriber, CUPTI_CB_DOMAIN_RESOURCE,
						    CUPTI_CBID_RESOURCE_GRAPH_CREATED));
	PROFILER_REQUIRE(CUPTI(cuptiEnableCallback)(on, subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
						    CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel));
}

static void set_flag(CUpti_ActivityAttribute attribute)
{
	uint8_t on = 1;
	size_t bytes = sizeof(on);
	PROFILER_REQUIRE(CUPTI(cuptiActivitySetAttribute)(attribute, &bytes, &on));
}

static void start(void *cupti, bool cpu_only)
{
	(void)cpu_only;
	uint64_t start_ns;
	if (!library) {
		library = cupti;
		tally.next_record = CUPTI(cuptiActivityGetNextRecord);
		PROFILER_REQUIRE(CUPTI(cuptiGetVersion)(&tally.cupti_version));
	}
	PROFILER_REQUIRE(CUPTI(cuptiGetTimestamp)(&start_ns));
	PROFILER_REQUIRE(CUPTI(cuptiSubscribe)(&subscriber, on_callback, NULL));
	switch_callbacks(true);
	PROFILER_REQUIRE(CUPTI(cuptiSetThreadIdType)(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM));
	set_flag(CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER);
	set_flag(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER);
	PROFILER_REQUIRE(CUPTI(cuptiActivityRegisterCallbacks)(request, complete));
	for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++)
		PROFILER_REQUIRE(CUPTI(cuptiActivityEnable)(kinds[i]));
}

static struct profile stop(void)
{
	uint64_t end_ns;
	switch_callbacks(false);
	PROFILER_REQUIRE(CUPTI(cuptiUnsubscribe)(subscriber));
	for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++)
		if (kinds[i] != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
			PROFILER_REQUIRE(CUPTI(cuptiActivityDisable)(kinds[i]));
	PROFILER_REQUIRE(CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
	CUPTI(standin_cupti_announce)(true);
	PROFILER_REQUIRE(CUPTI(cuptiFinalize)());
	CUPTI(standin_cupti_announce)(false);
	PROFILER_REQUIRE(CUPTI(cuptiGetTimestamp)(&end_ns));

	pthread_mutex_lock(&lock);
	struct profile seen = tally.profile;
	tally.profile = (struct profile){0};
	buffer_list_free(&pool);
	pthread_mutex_unlock(&lock);
	return seen;
}

const struct profiler profiler_xla = {.start = start, .stop = stop};
