/* Uses CUPTI as the CuptiProfiler of Triton's Proton does. It never reads the dropped count. */
#include "tests/standin/profilers/tally.h"

#include <pthread.h>
#include <stdlib.h>

#define BUFFER_BYTES (64 << 20)
#define CUPTI(function) PROFILER_DLSYM(library, function)

static const CUpti_ActivityKind kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;

static void *library;
static CUpti_SubscriberHandle subscriber;

/* Guards all below. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct tally tally = {.kinds = &kind, .kind_count = 1, .ticks_per_ns = 1};
static struct buffer_list *out;

static void request(uint8_t **buffer, size_t *size, size_t *max_records)
{
	*buffer = aligned_alloc(8, BUFFER_BYTES);
	*size = BUFFER_BYTES;
	*max_records = 0;
	pthread_mutex_lock(&lock);
	buffer_list_push(&out, *buffer, 0);
	pthread_mutex_unlock(&lock);
}

/* Reads and frees every buffer, whoever supplied it. */
static void complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
	(void)context, (void)stream, (void)size;
	pthread_mutex_lock(&lock);
	tally.profile.foreign_buffers += !buffer_list_remove(&out, buffer);
	tally_buffer(&tally, buffer, used);
	pthread_mutex_unlock(&lock);
	free(buffer);
}

static void on_callback(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId call,
			const void *details)
{
	(void)data, (void)domain, (void)call, (void)details;
}

static void switch_callbacks(bool on)
{
	PROFILER_REQUIRE(CUPTI(cuptiEnableCallback)(on, subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
						    CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch));
	PROFILER_REQUIRE(CUPTI(cuptiEnableCallback)(on, subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
						    CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel));
}

static void start(void *cupti, bool cpu_only)
{
	(void)cpu_only;
	if (!library) {
		library = cupti;
		tally.next_record = CUPTI(cuptiActivityGetNextRecord);
		PROFILER_REQUIRE(CUPTI(cuptiGetVersion)(&tally.cupti_version));
	}
	PROFILER_REQUIRE(CUPTI(cuptiSubscribe)(&subscriber, on_callback, NULL));
	PROFILER_REQUIRE(CUPTI(cuptiActivityEnable)(kind));
	PROFILER_REQUIRE(CUPTI(cuptiActivityRegisterCallbacks)(request, complete));
	switch_callbacks(true);
}

static struct profile stop(void)
{
	PROFILER_REQUIRE(CUPTI(cuptiActivityFlushAll)(0));
	PROFILER_REQUIRE(CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
	CUPTI(standin_cupti_announce)(true);
	PROFILER_REQUIRE(CUPTI(cuptiActivityDisable)(kind));
	switch_callbacks(false);
	PROFILER_REQUIRE(CUPTI(cuptiUnsubscribe)(subscriber));
	PROFILER_REQUIRE(CUPTI(cuptiFinalize)());
	CUPTI(standin_cupti_announce)(false);

	pthread_mutex_lock(&lock);
	struct profile seen = tally.profile;
	tally.profile = (struct profile){0};
	pthread_mutex_unlock(&lock);
	return seen;
}

const struct profiler profiler_proton = {.start = start, .stop = stop};
