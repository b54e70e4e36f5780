/* The stand-in for libcupti: its entry points, and what it makes of the driver's events. */
#include "proto/array.h"
#include "proto/clock.h"
#include "tests/standin/calls.h"
#include "tests/standin/cupti/buffers.h"
#include "tests/standin/cupti/release.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct CUpti_Subscriber_st {
	atomic_bool taken;
};

static struct CUpti_Subscriber_st subscription;
static _Atomic(const struct gpu *) driver;
static _Atomic(CUpti_TimestampCallbackFunc) custom_clock;
static atomic_bool kind_enabled[CUPTI_ACTIVITY_KIND_COUNT];
static atomic_bool call_enabled[CUPTI_DRIVER_TRACE_CBID_SIZE];
static atomic_bool system_thread_ids, hanging;
static atomic_int attached_pid;
static atomic_size_t pool_limit = 250, device_buffer_bytes = 3200000;

/* Begins each entry point. */
#define ENTER(argument) (CALLS_NOTE(argument), check_process())

static void check_process(void)
{
	if (attached_pid && attached_pid != getpid())
		calls_misuse("a CUPTI call in a forked child, which has no worker");
}

__attribute__((constructor)) static void set_defaults(void)
{
	buffer_settings.per_thread = release.per_thread_buffers;
}

static void report_devices(void)
{
	const struct gpu *gpu = driver;
	const struct device *device;
	for (uint32_t i = 0; kind_enabled[CUPTI_ACTIVITY_KIND_DEVICE] && (device = gpu->device(i));
	     i++)
		buffers_add_device(gpu, device);
}

static bool is_traced(const struct work *work)
{
	if (work->kind == CUPTI_ACTIVITY_KIND_DRIVER)
		return call_enabled[work->call];
	if (work->graph && kind_enabled[CUPTI_ACTIVITY_KIND_GRAPH_TRACE])
		return false;
	return record_bytes(work->kind) == 0 || kind_enabled[work->kind];
}

static void on_work(const struct work *work)
{
	if (!is_traced(work))
		return;
	struct work timed = *work;
	CUpti_TimestampCallbackFunc read_clock = custom_clock;
	if (read_clock) {
		timed.start_ns = read_clock();
		timed.end_ns = timed.start_ns + (work->end_ns - work->start_ns);
	}
	buffers_add_work(&timed, system_thread_ids ? (uint32_t)gettid() : (uint32_t)pthread_self());
}

static void wait_while_hanging(void)
{
	while (hanging)
		pause();
}

static void on_synchronize(void)
{
	wait_while_hanging();
	buffers_finish_work();
}

static void on_hang(void)
{
	hanging = true;
}

static const struct gpu_observer observer = {
	.started = report_devices,
	.work = on_work,
	.drop = buffers_count_dropped,
	.synchronize = on_synchronize,
	.unload = buffers_unload_names,
	.hang = on_hang,
};

static CUptiResult attach(void)
{
	if (driver)
		return CUPTI_SUCCESS;
	void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
	const struct gpu *gpu = library ? dlsym(library, "standin_gpu") : NULL;
	if (!gpu)
		return release.without_driver;
	const char *age = getenv("STANDIN_DRIVER");
	if (age && !strcmp(age, "old"))
		return CUPTI_ERROR_NOT_INITIALIZED;
	attached_pid = getpid();
	driver = gpu;
	gpu->observe(&observer);
	return CUPTI_SUCCESS;
}

STANDIN_EXPORT CUptiResult cuptiGetVersion(uint32_t *version)
{
	ENTER(0);
	*version = release.api_version;
	return CUPTI_SUCCESS;
}

STANDIN_EXPORT CUptiResult cuptiGetResultString(CUptiResult result, const char **text)
{
#define NAMED(code)         \
	{                   \
		code, #code \
	}
	static const struct {
		CUptiResult code;
		const char *name;
	} names[] = {
		NAMED(CUPTI_SUCCESS),
		NAMED(CUPTI_ERROR_INVALID_PARAMETER),
		NAMED(CUPTI_ERROR_INVALID_OPERATION),
		NAMED(CUPTI_ERROR_MAX_LIMIT_REACHED),
		NAMED(CUPTI_ERROR_NOT_INITIALIZED),
		NAMED(CUPTI_ERROR_INVALID_KIND),
		NAMED(CUPTI_ERROR_PARAMETER_SIZE_NOT_SUFFICIENT),
		NAMED(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED),
		NAMED(CUPTI_ERROR_UNKNOWN),
	};
	ENTER(result);
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
		if (names[i].code == result) {
			*text = names[i].name;
			return CUPTI_SUCCESS;
		}
	}
	return CUPTI_ERROR_INVALID_PARAMETER;
}

STANDIN_EXPORT CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber,
					  CUpti_CallbackFunc callback, void *data)
{
	(void)callback;
	(void)data;
	ENTER(0);
	if (!subscriber)
		return CUPTI_ERROR_INVALID_PARAMETER;
	if (atomic_exchange(&subscription.taken, true))
		return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
	*subscriber = &subscription;
	return CUPTI_SUCCESS;
}

STANDIN_EXPORT CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber)
{
	ENTER(0);
	bool held = subscriber == &subscription && atomic_exchange(&subscription.taken, false);
	return held ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

STANDIN_EXPORT CUptiResult cuptiActivityRegisterCallbacks(
	CUpti_BuffersCallbackRequestFunc request, CUpti_BuffersCallbackCompleteFunc complete)
{
	ENTER(0);
	if (!request || !complete)
		return CUPTI_ERROR_INVALID_PARAMETER;
	buffers_register(request, complete);
	return CUPTI_SUCCESS;
}

static CUptiResult switch_kind(CUpti_ActivityKind kind, bool on)
{
	if (on && kind == CUPTI_ACTIVITY_KIND_KERNEL)
		calls_misuse("the KERNEL kind serialises the GPU");
	if (kind == CUPTI_ACTIVITY_KIND_INVALID || kind >= CUPTI_ACTIVITY_KIND_COUNT)
		return CUPTI_ERROR_INVALID_KIND;
	CUptiResult result = attach();
	if (result != CUPTI_SUCCESS)
		return result;
	kind_enabled[kind] = on;
	for (size_t i = 0; kind == CUPTI_ACTIVITY_KIND_DRIVER && i < ARRAY_LENGTH(call_enabled);
	     i++)
		call_enabled[i] = on;
	return CUPTI_SUCCESS;
}

STANDIN_EXPORT CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
	ENTER(kind);
	return switch_kind(kind, true);
}

STANDIN_EXPORT CUptiResult cuptiActivityEnableAndDump(CUpti_ActivityKind kind)
{
	ENTER(kind);
	CUptiResult result = switch_kind(kind, true);
	if (result == CUPTI_SUCCESS && kind == CUPTI_ACTIVITY_KIND_DEVICE && driver->is_started())
		report_devices();
	return result;
}

STANDIN_EXPORT CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
	ENTER(kind);
	return switch_kind(kind, false);
}

STANDIN_EXPORT CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId call, uint8_t enable)
{
	ENTER(enable ? (long)call : -(long)call);
	if (call >= ARRAY_LENGTH(call_enabled))
		return CUPTI_ERROR_INVALID_PARAMETER;
	CUptiResult result = attach();
	if (result == CUPTI_SUCCESS)
		call_enabled[call] = enable;
	return result;
}

STANDIN_EXPORT CUptiResult cuptiActivityFlushAll(uint32_t flag)
{
	ENTER(flag);
	if (!driver)
		calls_misuse("a flush, though CUPTI did not start");
	wait_while_hanging();
	bool registered = buffers_flush(flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	return registered ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_OPERATION;
}

STANDIN_EXPORT CUptiResult cuptiActivityFlushPeriod(uint32_t period_ms)
{
	ENTER(period_ms);
	buffer_settings.period_ms = period_ms;
	return CUPTI_SUCCESS;
}

STANDIN_EXPORT CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream,
							     size_t *dropped)
{
	(void)context;
	ENTER(stream);
	if (!dropped)
		return CUPTI_ERROR_INVALID_PARAMETER;
	*dropped = buffers_take_dropped();
	return CUPTI_SUCCESS;
}

STANDIN_EXPORT CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t valid_bytes,
						      CUpti_Activity **record)
{
	if (!buffer || !record)
		return CUPTI_ERROR_INVALID_PARAMETER;
	uint8_t *next = buffer;
	if (*record)
		next = (uint8_t *)*record + record_bytes((*record)->kind);
	else
		ENTER(valid_bytes); /* once for each buffer */

	if (next >= buffer + valid_bytes ||
	    ((CUpti_Activity *)next)->kind == CUPTI_ACTIVITY_KIND_INVALID)
		return CUPTI_ERROR_MAX_LIMIT_REACHED;
	if (record_bytes(((CUpti_Activity *)next)->kind) == 0)
		return CUPTI_ERROR_INVALID_KIND;
	*record = (CUpti_Activity *)next;
	return CUPTI_SUCCESS;
}

static CUptiResult set_flag(atomic_bool *flag, size_t value_bytes, const void *value)
{
	if (value_bytes < sizeof(uint8_t))
		return CUPTI_ERROR_PARAMETER_SIZE_NOT_SUFFICIENT;
	*flag = *(const uint8_t *)value;
	return CUPTI_SUCCESS;
}

static CUptiResult set_pool(atomic_size_t *setting, size_t value_bytes, const void *value)
{
	if (value_bytes < sizeof(size_t))
		return CUPTI_ERROR_PARAMETER_SIZE_NOT_SUFFICIENT;
	*setting = *(const size_t *)value;
	return CUPTI_SUCCESS;
}

STANDIN_EXPORT CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute,
						     size_t *value_bytes, void *value)
{
	ENTER(attribute);
	if (!value_bytes || !value)
		return CUPTI_ERROR_INVALID_PARAMETER;
	switch (attribute) {
	case CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER:
		return set_flag(&buffer_settings.promised_zeroed, *value_bytes, value);
	case CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER:
		return set_flag(&buffer_settings.per_thread, *value_bytes, value);
	case CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT:
		return set_pool(&pool_limit, *value_bytes, value);
	case CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_SIZE:
		return set_pool(&device_buffer_bytes, *value_bytes, value);
	default:
		return CUPTI_ERROR_INVALID_PARAMETER;
	}
}

STANDIN_EXPORT CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type)
{
	ENTER(type);
	system_thread_ids = type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM;
	return CUPTI_SUCCESS;
}

STANDIN_EXPORT CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock)
{
	ENTER(0);
	custom_clock = clock;
	return clock ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

STANDIN_EXPORT CUptiResult cuptiGetTimestamp(uint64_t *time_ns)
{
	ENTER(0);
	CUpti_TimestampCallbackFunc read_clock = custom_clock;
	*time_ns = read_clock ? read_clock() : clock_wall_ns();
	return CUPTI_SUCCESS;
}

STANDIN_EXPORT CUptiResult cuptiFinalize(void)
{
	ENTER(0);
	calls_misuse("cuptiFinalize stops every thread, and has crashed with graphs");
}
