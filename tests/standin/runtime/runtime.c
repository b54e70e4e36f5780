/*
 * As much of the CUDA runtime as lets the GPU check's programs, compiled by nvcc with `-cudart
 * none`, run on the stand-in driver. No device code runs. The one device does one thing at a time,
 * each in 2 us, except that a kernel whose only parameter is a long takes that many nanoseconds.
 */
#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "tests/standin/calls.h"
#include "tests/standin/gpu.h"

#include <cuda_runtime_api.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define WORK_NS 2000
/* Work that takes longer than this stays unfinished until the program waits for it. */
#define LONG_WORK_NS (100 * MILLISECOND_NS)

extern const struct gpu standin_gpu;

struct CUstream_st {
	uint32_t id;
	struct CUgraph_st *capture;
};

struct CUgraph_st {
	struct work *nodes;
	size_t count, capacity;
};

struct CUevent_st {
	uint64_t time_ns;
};

struct CUkern_st {
	const void *stub;
	const char *name;
};

static struct CUkern_st kernels[256];
static size_t kernel_count;
static atomic_uint last_stream = 7, last_correlation;
static pthread_mutex_t timeline_lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t busy_until_ns;
static _Thread_local struct {
	dim3 grid, block;
	size_t shared_bytes;
	cudaStream_t stream;
} configuration;

static void *make(size_t bytes)
{
	void *object = calloc(1, bytes);
	if (!object)
		calls_misuse("out of memory");
	return object;
}

static void start_driver(void)
{
	cuInit(0);
}

/* Gives the start of something that keeps the device busy for that long. */
static uint64_t occupy(uint64_t duration_ns)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start_driver);
	pthread_mutex_lock(&timeline_lock);
	uint64_t now_ns = clock_wall_ns();
	uint64_t start_ns = busy_until_ns > now_ns ? busy_until_ns : now_ns;
	busy_until_ns = start_ns + duration_ns;
	pthread_mutex_unlock(&timeline_lock);
	return start_ns;
}

/* Until now, the work's end is its duration. */
static void execute(struct work work, cudaStream_t stream, uint32_t correlation)
{
	work.state = work.end_ns > LONG_WORK_NS ? WORK_RUNNING : WORK_FINISHED;
	work.start_ns = occupy(work.end_ns);
	work.end_ns += work.start_ns;
	work.stream = stream ? stream->id : 7;
	work.correlation = correlation;
	standin_gpu.events.work(&work);
}

/* Gives the correlation id of the driver's call. */
static uint32_t call_driver(CUpti_CallbackId id)
{
	occupy(0);
	struct work call = {
		.kind = CUPTI_ACTIVITY_KIND_DRIVER, .call = id, .correlation = ++last_correlation};
	call.start_ns = call.end_ns = clock_wall_ns();
	standin_gpu.events.work(&call);
	return call.correlation;
}

static cudaError_t submit(struct work work, cudaStream_t stream)
{
	struct CUgraph_st *graph = stream ? stream->capture : NULL;
	work.end_ns = work.end_ns ?: WORK_NS;
	if (!graph) {
		bool launch = work.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
		execute(work, stream,
			launch ? call_driver(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel)
			       : ++last_correlation);
		return cudaSuccess;
	}
	if (ARRAY_RESERVE(graph->nodes, graph->capacity, graph->count + 1))
		return cudaErrorMemoryAllocation;
	work.graph = 1;
	work.node = (uint32_t)graph->count;
	graph->nodes[graph->count++] = work;
	return cudaSuccess;
}

/* The signatures from here on are the toolkit's, and few of their parameters matter. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

void **__cudaRegisterFatBinary(void *binary)
{
	static void *handle;
	return &handle;
}

void __cudaRegisterFatBinaryEnd(void **handle)
{
}

void __cudaUnregisterFatBinary(void **handle)
{
}

void __cudaRegisterFunction(void **handle, const char *stub, char *function, const char *name,
			    int limit, uint3 *thread, uint3 *block, dim3 *block_size,
			    dim3 *grid_size, int *warp_size)
{
	if (kernel_count == ARRAY_LENGTH(kernels))
		calls_misuse("the program has too many kernels");
	kernels[kernel_count++] = (struct CUkern_st){stub, name};
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
				     cudaStream_t stream)
{
	configuration = (__typeof__(configuration)){grid, block, shared_bytes, stream};
	return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes,
				       cudaStream_t *stream)
{
	*grid = configuration.grid;
	*block = configuration.block;
	*shared_bytes = configuration.shared_bytes;
	*stream = configuration.stream;
	return cudaSuccess;
}

cudaError_t __cudaGetKernel(struct CUkern_st **kernel, const void *stub)
{
	for (*kernel = kernels; *kernel < kernels + kernel_count; ++*kernel)
		if ((*kernel)->stub == stub)
			return cudaSuccess;
	calls_misuse("a kernel was not registered");
}

cudaError_t __cudaLaunchKernel(struct CUkern_st *kernel, dim3 grid, dim3 block, void **arguments,
			       size_t shared_bytes, cudaStream_t stream)
{
	bool timed = kernel->name[strlen(kernel->name) - 1] == 'l';
	struct work work = {
		.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
		.name = kernel->name,
		.end_ns = timed ? (uint64_t) * (long *)arguments[0] : 0,
		.grid = {(int32_t)grid.x, (int32_t)grid.y, (int32_t)grid.z},
		.block = {(int32_t)block.x, (int32_t)block.y, (int32_t)block.z},
		.registers = 16,
		.dynamic_shared_bytes = (uint32_t)shared_bytes,
	};
	return submit(work, stream);
}

/* What the nvcc of CUDA 12 calls in place of the two above. */
cudaError_t cudaLaunchKernel(const void *stub, dim3 grid, dim3 block, void **arguments,
			     size_t shared_bytes, cudaStream_t stream)
{
	struct CUkern_st *kernel;
	__cudaGetKernel(&kernel, stub);
	return __cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
			    cudaStream_t stream)
{
	bool upload = kind == cudaMemcpyHostToDevice;
	struct work work = {
		.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
		.bytes = bytes,
		.copy_kind =
			upload ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD : CUPTI_ACTIVITY_MEMCPY_KIND_DTOD,
		.source_memory = upload ? CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE
					: CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
		.target_memory = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
	};
	return submit(work, stream);
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t bytes, cudaStream_t stream)
{
	struct work work = {.kind = CUPTI_ACTIVITY_KIND_MEMSET,
			    .bytes = bytes,
			    .target_memory = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE};
	return submit(work, stream);
}

cudaError_t cudaMalloc(void **memory, size_t bytes)
{
	*memory = make(bytes);
	return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *available, size_t *total)
{
	*available = *total = (size_t)1 << 30;
	return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags)
{
	*stream = make(sizeof(**stream));
	(*stream)->id = ++last_stream;
	return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
	stream->capture = make(sizeof(*stream->capture));
	return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph)
{
	*graph = stream->capture;
	stream->capture = NULL;
	return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *executable, cudaGraph_t graph,
					  unsigned long long flags)
{
	*executable = (cudaGraphExec_t)graph;
	return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream)
{
	const struct CUgraph_st *graph = (cudaGraph_t)executable;
	uint32_t correlation = call_driver(CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch);
	for (size_t i = 0; i < graph->count; i++)
		execute(graph->nodes[i], stream, correlation);
	return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event)
{
	*event = make(sizeof(**event));
	return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
	event->time_ns = occupy(0);
	return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end)
{
	*ms = (float)(end->time_ns - start->time_ns) / MILLISECOND_NS;
	return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize(void)
{
	uint64_t idle_ns = occupy(0);
	struct timespec idle = {(time_t)(idle_ns / SECOND_NS), (long)(idle_ns % SECOND_NS)};
	clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &idle, NULL);
	standin_gpu.events.synchronize();
	return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
	return cudaDeviceSynchronize();
}

cudaError_t cudaDeviceReset(void)
{
	return cudaDeviceSynchronize();
}

cudaError_t cudaGetLastError(void)
{
	return cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t error)
{
	return "an error of the stand-in runtime";
}
