/*
 * Uses CUPTI as Kineto does under torch.profiler (its CuptiActivityApi, CuptiCallbackApi and
 * CuptiActivityProfiler), with its verbose log on, so that it reads the dropped count.
 */
#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "tests/standin/calls.h"
#include "tests/standin/clock_pair.h"
#include "tests/standin/profilers/tally.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define BUFFER_BYTES (4 << 20)

/* Kineto logs a failed call, and goes on. */
#define TRY(call) log_failure(call, #call)

static const CUpti_ActivityKind kinds[] = {
	CUPTI_ACTIVITY_KIND_MEMCPY,
	CUPTI_ACTIVITY_KIND_MEMSET,
	CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
	CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION,
	CUPTI_ACTIVITY_KIND_RUNTIME,
	CUPTI_ACTIVITY_KIND_DRIVER,
	CUPTI_ACTIVITY_KIND_OVERHEAD,
};

static struct tally tally = {.kinds = kinds};
static struct clock_pair first_reading;
static _Atomic(CUpti_SubscriberHandle) subscriber;
static atomic_bool teardown_wanted;
static _Atomic uint64_t foreign_buffers, dropped;

/* Guards the lists. Those in `lost` are never read or freed; a leak checker can still see them. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct buffer_list *out, *ready, *lost;

static void log_failure(CUptiResult result, const char *call)
{
	if (result != CUPTI_SUCCESS)
		warnx("Kineto: %s failed with error %d", call, result);
}

static uint64_t read_tsc(void)
{
#ifdef __x86_64__
	return __builtin_ia32_rdtsc();
#else
	return 3 * clock_steady_ns();
#endif
}

static void request(uint8_t **buffer, size_t *size, size_t *max_records)
{
	*buffer = malloc(BUFFER_BYTES);
	*size = BUFFER_BYTES;
	*max_records = 0;
	pthread_mutex_lock(&lock);
	buffer_list_push(&out, *buffer, 0);
	pthread_mutex_unlock(&lock);
}

/* It keeps its buffers whether or not a profile is running. */
static void complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
	(void)size;
	pthread_mutex_lock(&lock);
	bool own = buffer_list_remove(&out, buffer);
	buffer_list_push(own ? &ready : &lost, buffer, used);
	pthread_mutex_unlock(&lock);
	if (!own) {
		warnx("Kineto: bufferCompleted called with unknown buffer");
		foreign_buffers++;
		return;
	}
	size_t count = 0;
	TRY(cuptiActivityGetNumDroppedRecords(context, stream, &count));
	dropped += count;
}

static void on_callback(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId call,
			const void *details)
{
	(void)data, (void)call;
	if (domain != CUPTI_CB_DOMAIN_RUNTIME_API ||
	    ((const CUpti_CallbackData *)details)->callbackSite != CUPTI_API_EXIT ||
	    !atomic_exchange(&teardown_wanted, false))
		return;
	TRY(cuptiUnsubscribe(subscriber));
	standin_cupti_announce(true);
	TRY(cuptiFinalize());
	standin_cupti_announce(false);
	subscriber = NULL;
}

static void subscribe(void)
{
	CUpti_SubscriberHandle handle = NULL;
	TRY(cuptiSubscribe(&handle, on_callback, NULL));
	subscriber = handle;
	if (!handle)
		return;
	TRY(cuptiEnableCallback(1, handle, CUPTI_CB_DOMAIN_RESOURCE,
				CUPTI_CBID_RESOURCE_CONTEXT_CREATED));
	TRY(cuptiEnableCallback(1, handle, CUPTI_CB_DOMAIN_RESOURCE,
				CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING));
}

/* With no buffer out it neither flushes nor looks at those that have come back. */
static bool flush_if_buffer_out(uint32_t flag)
{
	pthread_mutex_lock(&lock);
	bool any = out != NULL;
	pthread_mutex_unlock(&lock);
	if (any)
		TRY(cuptiActivityFlushAll(flag));
	return any;
}

static struct buffer_list *take_ready(void)
{
	pthread_mutex_lock(&lock);
	struct buffer_list *taken = ready;
	ready = NULL;
	pthread_mutex_unlock(&lock);
	return taken;
}

static void clear_activities(void)
{
	struct buffer_list *stale = flush_if_buffer_out(0) ? take_ready() : NULL;
	buffer_list_free(&stale);
}

static void enable(CUpti_ActivityKind kind)
{
	TRY(cuptiActivityEnable(kind));
	if (kind == CUPTI_ACTIVITY_KIND_RUNTIME)
		TRY(cuptiActivityEnableRuntimeApi(CUPTI_RUNTIME_TRACE_CBID_cudaGetDevice_v3020, 0));
	if (kind != CUPTI_ACTIVITY_KIND_DRIVER)
		return;
	TRY(cuptiActivityEnableDriverApi(CUPTI_DRIVER_TRACE_CBID_cuKernelGetAttribute, 0));
	TRY(cuptiActivityEnableDriverApi(CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxGetState, 0));
	TRY(cuptiActivityEnableDriverApi(CUPTI_DRIVER_TRACE_CBID_cuCtxGetCurrent, 0));
}

static void start(void *cupti, bool cpu_only)
{
	(void)cupti;
	if (!tally.cupti_version) {
		first_reading = clock_pair_read(read_tsc);
		TRY(cuptiGetVersion(&tally.cupti_version));
	}
	if (!subscriber)
		subscribe();
	clear_activities();
	tally.kind_count = cpu_only ? 0 : ARRAY_LENGTH(kinds);
	TRY(cuptiActivityRegisterTimestampCallback(read_tsc));
	TRY(cuptiActivityRegisterCallbacks(request, complete));
	for (size_t i = 0; i < tally.kind_count; i++)
		enable(kinds[i]);
}

static void read_buffers(void)
{
	uint8_t per_thread = 0;
	size_t bytes = sizeof(per_thread);
	TRY(cuptiActivitySetAttribute(CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER, &bytes,
				      &per_thread));
	tally.ticks_per_ns = clock_pair_slope(first_reading, clock_pair_read(read_tsc));
	tally.last_tick = read_tsc() + (uint64_t)(DAY_NS * tally.ticks_per_ns);
	tally.next_record = cuptiActivityGetNextRecord;
	struct buffer_list *buffers = take_ready();
	for (const struct buffer_list *buffer = buffers; buffer; buffer = buffer->next)
		tally_buffer(&tally, buffer->data, buffer->used);
	buffer_list_free(&buffers);
}

/* CUPTI is finalized later, on the thread that next leaves a call of the runtime. */
static void *prepare_teardown(void *unused)
{
	TRY(cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API));
	TRY(cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API));
	TRY(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
	teardown_wanted = true;
	return unused;
}

static struct profile stop(void)
{
	standin_cupti_announce(true);
	for (size_t i = 0; i < tally.kind_count; i++)
		TRY(cuptiActivityDisable(kinds[i]));
	standin_cupti_announce(false);
	tally.profile = (struct profile){0};
	if (flush_if_buffer_out(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED))
		read_buffers();
	clear_activities();

	/* Kineto does not wait for this thread. Waiting makes a script's outcome certain. */
	pthread_t thread;
	if (subscriber && !strcmp(getenv("TEARDOWN_CUPTI") ?: "", "1") &&
	    !pthread_create(&thread, NULL, prepare_teardown, NULL))
		pthread_join(thread, NULL);

	tally.profile.foreign_buffers = atomic_exchange(&foreign_buffers, 0);
	tally.profile.dropped = atomic_exchange(&dropped, 0);
	return tally.profile;
}

static size_t kept_bytes(void)
{
	size_t bytes = 0;
	pthread_mutex_lock(&lock);
	for (const struct buffer_list *buffer = out; buffer; buffer = buffer->next)
		bytes += BUFFER_BYTES;
	for (const struct buffer_list *buffer = ready; buffer; buffer = buffer->next)
		bytes += BUFFER_BYTES;
	pthread_mutex_unlock(&lock);
	return bytes;
}

STANDIN_EXPORT const struct profiler profiler_kineto = {start, stop, kept_bytes};
