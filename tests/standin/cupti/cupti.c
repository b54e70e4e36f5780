/* The stand-in for libcupti: starting and ending, the kinds, and the records of the driver's
 * events. */
#include "proto/util/array.h"
#include "tests/standin/cupti/attributes.h"
#include "tests/standin/cupti/buffers.h"
#include "tests/standin/cupti/call_set.h"
#include "tests/standin/cupti/entry.h"
#include "tests/standin/cupti/external_ids.h"
#include "tests/standin/cupti/release.h"
#include "tests/standin/cupti/subscriber.h"
#include "tests/standin/cupti/timestamps.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FINALIZE_MS 20

static _Atomic(const struct gpu *) driver;
static atomic_bool kind_enabled[CUPTI_ACTIVITY_KIND_COUNT];
static struct call_set driver_calls, runtime_calls;
static atomic_bool hanging;
/* Held for reading while a record is made, so that cuptiFinalize stops every thread. */
static pthread_rwlock_t running = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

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
		return driver_calls.has[work->call];
	if (work->kind == CUPTI_ACTIVITY_KIND_RUNTIME)
		return runtime_calls.has[work->call];
	if (work->graph && kind_enabled[CUPTI_ACTIVITY_KIND_GRAPH_TRACE])
		return false;
	return record_bytes(work->kind) == 0 || kind_enabled[work->kind];
}

static void record_work(struct work work)
{
	pthread_rwlock_rdlock(&running);
	if (is_traced(&work)) {
		if (!driver_calls.count && !runtime_calls.count && !subscriber_hears_calls())
			work.correlation = 0;
		if (record_is_call(work.kind) &&
		    kind_enabled[CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION])
			external_ids_record(work.correlation);
		timestamps_convert(&work);
		buffers_add_work(&work, attributes_thread_id());
	}
	pthread_rwlock_unlock(&running);
}

/* The runtime's call that makes this call of the driver. */
static CUpti_CallbackId runtime_call_of(CUpti_CallbackId driver_call)
{
	switch (driver_call) {
	case CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch:
	case CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch_ptsz:
		return CUPTI_RUNTIME_TRACE_CBID_cudaGraphLaunch_v10000;
	case CUPTI_DRIVER_TRACE_CBID_cuMemcpyAsync:
		return CUPTI_RUNTIME_TRACE_CBID_cudaMemcpyAsync_v3020;
	case CUPTI_DRIVER_TRACE_CBID_cuMemcpyPeerAsync:
		return CUPTI_RUNTIME_TRACE_CBID_cudaMemcpyPeerAsync_v4000;
	case CUPTI_DRIVER_TRACE_CBID_cuMemsetD8Async:
		return CUPTI_RUNTIME_TRACE_CBID_cudaMemsetAsync_v3020;
	default:
		return CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000;
	}
}

static void on_work(const struct work *work)
{
	record_work(*work);
	if (record_is_call(work->kind))
		subscriber_report_call(work);
	if (work->kind == CUPTI_ACTIVITY_KIND_DRIVER &&
	    (runtime_calls.count || subscriber_hears_calls())) {
		struct work outer = *work;
		outer.kind = CUPTI_ACTIVITY_KIND_RUNTIME;
		outer.call = runtime_call_of(work->call);
		record_work(outer);
		subscriber_report_call(&outer);
	}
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
	.exhaust_device_buffers = timestamps_exhaust_device_buffers,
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
	entry_note_started();
	timestamps_start();
	driver = gpu;
	gpu->observe(&observer);
	return CUPTI_SUCCESS;
}

/* Calls itself until there is a driver. The bound is for a stack with no limit. */
static void load_driver_or_recurse(unsigned depth) /* NOLINT(misc-no-recursion) */
{
	volatile char frame[4096] = {0};
	if (depth == 65536)
		raise(SIGSEGV);
	else if (!dlopen("libcuda.so.1", RTLD_NOW))
		load_driver_or_recurse(depth + 1);
	frame[0]++;
}

STANDIN_EXPORT CUptiResult cuptiGetVersion(uint32_t *version)
{
	ENTER(0);
	if (release.version_needs_driver)
		load_driver_or_recurse(0);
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
		NAMED(CUPTI_ERROR_QUEUE_EMPTY),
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
	if (kind == CUPTI_ACTIVITY_KIND_DRIVER)
		call_set_put_all(&driver_calls, on);
	if (kind == CUPTI_ACTIVITY_KIND_RUNTIME)
		call_set_put_all(&runtime_calls, on);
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
	if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && release.disabling_kernels_hangs &&
	    entry_is_from_kprof(__builtin_return_address(0)))
		calls_misuse("disabling CONCURRENT_KERNEL can deadlock before 13.0.85");
	return switch_kind(kind, false);
}

/* The stand-in keeps no kinds by context, so these two act on all contexts. */
STANDIN_EXPORT CUptiResult cuptiActivityEnableContext(CUcontext context, CUpti_ActivityKind kind)
{
	(void)context;
	ENTER(kind);
	return switch_kind(kind, true);
}

STANDIN_EXPORT CUptiResult cuptiActivityDisableContext(CUcontext context, CUpti_ActivityKind kind)
{
	(void)context;
	ENTER(kind);
	return switch_kind(kind, false);
}

static CUptiResult switch_call(struct call_set *calls, CUpti_CallbackId call, bool on)
{
	if (call >= CALL_SET_SIZE)
		return CUPTI_ERROR_INVALID_PARAMETER;
	CUptiResult result = attach();
	if (result == CUPTI_SUCCESS)
		call_set_put(calls, call, on);
	return result;
}

STANDIN_EXPORT CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId call, uint8_t enable)
{
	ENTER(enable ? (long)call : -(long)call);
	return switch_call(&driver_calls, call, enable);
}

STANDIN_EXPORT CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId call, uint8_t enable)
{
	ENTER(enable ? (long)call : -(long)call);
	return switch_call(&runtime_calls, call, enable);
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
	if (*record) {
		next = (uint8_t *)*record + record_bytes((*record)->kind);
	} else {
		ENTER(valid_bytes); /* once for each buffer */
	}

	if (next >= buffer + valid_bytes ||
	    ((CUpti_Activity *)next)->kind == CUPTI_ACTIVITY_KIND_INVALID)
		return CUPTI_ERROR_MAX_LIMIT_REACHED;
	if (record_bytes(((CUpti_Activity *)next)->kind) == 0)
		return CUPTI_ERROR_INVALID_KIND;
	*record = (CUpti_Activity *)next;
	return CUPTI_SUCCESS;
}

STANDIN_EXPORT CUptiResult cuptiFinalize(void)
{
	ENTER(0);
	if (entry_is_from_kprof(__builtin_return_address(0)))
		calls_misuse("cuptiFinalize stops every thread, and has crashed with graphs");

	pthread_rwlock_wrlock(&running);
	entry_set_finalizing(true);
	for (size_t kind = 0; kind < ARRAY_LENGTH(kind_enabled); kind++)
		kind_enabled[kind] = false;
	call_set_put_all(&driver_calls, false);
	call_set_put_all(&runtime_calls, false);
	buffers_finalize();
	subscriber_forget();
	attributes_reset();
	usleep(FINALIZE_MS * 1000);
	entry_set_finalizing(false);
	pthread_rwlock_unlock(&running);
	return CUPTI_SUCCESS;
}
