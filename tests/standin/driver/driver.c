/* The stand-in for libcuda.so.1: starting, device queries and primary contexts. */
#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "tests/standin/calls.h"
#include "tests/standin/driver/devices.h"
#include "tests/standin/injection.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct CUctx_st {
	atomic_bool active;
};

static _Atomic(CUresult) state = CUDA_ERROR_NOT_INITIALIZED;
static _Atomic(const struct gpu_observer *) observer;
static atomic_int started_pid;
static struct CUctx_st contexts[GPU_MAX_DEVICES];
/* When the last work ends. */
static _Atomic uint64_t idle_ns;
static _Thread_local bool injecting;
static _Thread_local CUcontext context_stack[8];
static _Thread_local size_t context_depth;

#define TELL(event, ...)                                  \
	do {                                              \
		const struct gpu_observer *to = observer; \
		if (to && started_pid == getpid())        \
			to->event(__VA_ARGS__);           \
	} while (0)

/* Begins each entry point but cuInit. */
#define ENTER(argument)                         \
	do {                                    \
		CALLS_NOTE(argument);           \
		CUresult refusal = readiness(); \
		if (refusal != CUDA_SUCCESS)    \
			return refusal;         \
	} while (0)

static CUresult readiness(void)
{
	if (injecting)
		calls_misuse("a CUDA call inside InitializeInjection");
	return started_pid == getpid() ? state : CUDA_ERROR_NOT_INITIALIZED;
}

static void start(void)
{
	devices_discover();
	injecting = true;
	injection_load();
	injecting = false;
	started_pid = getpid();
	state = devices_visible_count() ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
	TELL(started);
}

STANDIN_EXPORT CUresult cuInit(unsigned flags)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	CALLS_NOTE(flags);
	if (!injecting)
		pthread_once(&once, start);
	return readiness();
}

STANDIN_EXPORT CUresult cuDriverGetVersion(int *version)
{
	CALLS_NOTE(0);
	readiness();
	*version = (int)strtol(getenv("STANDIN_DRIVER_VERSION") ?: "13000", NULL, 10);
	return CUDA_SUCCESS;
}

STANDIN_EXPORT CUresult cuDeviceGetCount(int *count)
{
	ENTER(0);
	*count = devices_visible_count();
	return CUDA_SUCCESS;
}

STANDIN_EXPORT CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
	ENTER(ordinal);
	if (!devices_by_ordinal(ordinal))
		return CUDA_ERROR_INVALID_DEVICE;
	*device = ordinal;
	return CUDA_SUCCESS;
}

STANDIN_EXPORT CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device)
{
	ENTER(1000 * device + (int)which);
	if (!devices_by_ordinal(device))
		return CUDA_ERROR_INVALID_DEVICE;
	if (devices_attribute(which) < 0)
		return CUDA_ERROR_INVALID_VALUE;
	*value = devices_attribute(which);
	return CUDA_SUCCESS;
}

STANDIN_EXPORT CUresult cuDeviceGetName(char *name, int length, CUdevice device)
{
	ENTER(device);
	const struct device *found = devices_by_ordinal(device);
	if (!found)
		return CUDA_ERROR_INVALID_DEVICE;
	snprintf(name, (size_t)length, "%s", found->name);
	return CUDA_SUCCESS;
}

static CUresult get_uuid(CUuuid *uuid, CUdevice device, bool knows_mig)
{
	const struct device *found = devices_by_ordinal(device);
	if (!found)
		return CUDA_ERROR_INVALID_DEVICE;
	*uuid = knows_mig && found->mig ? found->mig_uuid : found->uuid;
	return CUDA_SUCCESS;
}

/* The driver has both forms, whichever of them the header names. */
#undef cuDeviceGetUuid
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device);

STANDIN_EXPORT CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
	ENTER(device);
	return get_uuid(uuid, device, false);
}

STANDIN_EXPORT CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
	ENTER(device);
	return get_uuid(uuid, device, true);
}

STANDIN_EXPORT CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
	ENTER(device);
	if (!devices_by_ordinal(device))
		return CUDA_ERROR_INVALID_DEVICE;
	*flags = 0;
	*active = contexts[device].active;
	return CUDA_SUCCESS;
}

STANDIN_EXPORT CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
	ENTER(device);
	if (!devices_by_ordinal(device))
		return CUDA_ERROR_INVALID_DEVICE;
	if (!contexts[device].active)
		calls_misuse("a context was created on a device that the program does not use");
	*context = &contexts[device];
	return CUDA_SUCCESS;
}

STANDIN_EXPORT CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
	ENTER(device);
	return devices_by_ordinal(device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

STANDIN_EXPORT CUresult cuCtxGetCurrent(CUcontext *context)
{
	ENTER(0);
	*context = context_stack[context_depth];
	return CUDA_SUCCESS;
}

STANDIN_EXPORT CUresult cuCtxSetCurrent(CUcontext context)
{
	ENTER(0);
	context_stack[context_depth] = context;
	return CUDA_SUCCESS;
}

STANDIN_EXPORT CUresult cuCtxPushCurrent(CUcontext context)
{
	ENTER(0);
	if (!context || context_depth + 1 == ARRAY_LENGTH(context_stack))
		return CUDA_ERROR_INVALID_VALUE;
	context_stack[++context_depth] = context;
	return CUDA_SUCCESS;
}

STANDIN_EXPORT CUresult cuCtxPopCurrent(CUcontext *context)
{
	ENTER(0);
	if (context_depth == 0)
		return CUDA_ERROR_INVALID_CONTEXT;
	if (context)
		*context = context_stack[context_depth];
	context_depth--;
	return CUDA_SUCCESS;
}

STANDIN_EXPORT CUresult cuCtxSynchronize(void)
{
	ENTER(0);
	if (!context_stack[context_depth])
		return CUDA_ERROR_INVALID_CONTEXT;
	struct timespec idle = {(time_t)(idle_ns / SECOND_NS), (long)(idle_ns % SECOND_NS)};
	clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &idle, NULL);
	TELL(synchronize);
	return CUDA_SUCCESS;
}

static void on_work(const struct work *work)
{
	if (work->device < GPU_MAX_DEVICES) {
		contexts[work->device].active = true;
		context_stack[context_depth] = &contexts[work->device];
	}
	for (uint64_t known_ns = idle_ns; known_ns < work->end_ns;)
		atomic_compare_exchange_weak(&idle_ns, &known_ns, work->end_ns);
	TELL(work, work);
}

static void on_drop(uint64_t count)
{
	TELL(drop, count);
}

static void on_synchronize(void)
{
	TELL(synchronize);
}

static void on_unload(void)
{
	TELL(unload);
}

static void on_hang(void)
{
	TELL(hang);
}

static void on_exhaust_device_buffers(void)
{
	TELL(exhaust_device_buffers);
}

static void shut_down(void)
{
	state = CUDA_ERROR_DEINITIALIZED;
}

static void observe(const struct gpu_observer *new_observer)
{
	const struct gpu_observer *old = atomic_exchange(&observer, new_observer);
	if (old && old != new_observer)
		calls_misuse("two copies of CUPTI are in use in one process");
}

static bool is_started(void)
{
	return started_pid != 0;
}

STANDIN_EXPORT const struct gpu standin_gpu = {
	.events = {.work = on_work,
		   .drop = on_drop,
		   .synchronize = on_synchronize,
		   .unload = on_unload,
		   .hang = on_hang,
		   .exhaust_device_buffers = on_exhaust_device_buffers},
	.shut_down = shut_down,
	.observe = observe,
	.is_started = is_started,
	.device = devices_by_index,
	.attribute = devices_attribute,
};
