/*
 * The calls of the CUDA runtime that PyTorch makes to start CUDA and to profile, on the stand-in
 * driver. Loaded into the global scope before PyTorch, they hide those of the real libcudart, which
 * still supplies all the others.
 */
#include "tests/standin/calls.h"
#include "tests/standin/gpu.h"

#include <cuda_runtime_api.h>

extern const struct gpu standin_gpu;

static _Thread_local int current_device;

STANDIN_EXPORT cudaError_t cudaDriverGetVersion(int *version)
{
	return (cudaError_t)cuDriverGetVersion(version);
}

STANDIN_EXPORT cudaError_t cudaGetDeviceCount(int *count)
{
	cuInit(0);
	return (cudaError_t)cuDeviceGetCount(count);
}

STANDIN_EXPORT cudaError_t cudaGetDevice(int *device)
{
	*device = current_device;
	return (cudaError_t)cuInit(0);
}

STANDIN_EXPORT cudaError_t cudaSetDevice(int device)
{
	current_device = device;
	return (cudaError_t)cuInit(0);
}

STANDIN_EXPORT cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device)
{
#define LIMIT(name) standin_gpu.attribute(CU_DEVICE_ATTRIBUTE_##name)
	*properties = (struct cudaDeviceProp){
		.major = LIMIT(COMPUTE_CAPABILITY_MAJOR),
		.minor = LIMIT(COMPUTE_CAPABILITY_MINOR),
		.multiProcessorCount = LIMIT(MULTIPROCESSOR_COUNT),
		.warpSize = LIMIT(WARP_SIZE),
		.maxThreadsPerBlock = LIMIT(MAX_THREADS_PER_BLOCK),
		.maxThreadsPerMultiProcessor = LIMIT(MAX_THREADS_PER_MULTIPROCESSOR),
		.regsPerBlock = LIMIT(MAX_REGISTERS_PER_BLOCK),
		.regsPerMultiprocessor = LIMIT(MAX_REGISTERS_PER_MULTIPROCESSOR),
		.sharedMemPerBlock = LIMIT(MAX_SHARED_MEMORY_PER_BLOCK),
		.sharedMemPerMultiprocessor = LIMIT(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
	};
#undef LIMIT
	cuInit(0);
	return (cudaError_t)cuDeviceGetName(properties->name, sizeof(properties->name), device);
}

STANDIN_EXPORT cudaError_t cudaDeviceSynchronize(void)
{
	cuInit(0);
	/* It fails on a thread that has launched nothing, where there is nothing to wait for. */
	cuCtxSynchronize();
	return cudaSuccess;
}

STANDIN_EXPORT cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
	*least = 0;
	*greatest = -5;
	return cudaSuccess;
}

STANDIN_EXPORT cudaError_t cudaStreamIsCapturing(cudaStream_t stream,
						 enum cudaStreamCaptureStatus *status)
{
	(void)stream;
	*status = cudaStreamCaptureStatusNone;
	return cudaSuccess;
}

STANDIN_EXPORT cudaError_t cudaGetLastError(void)
{
	return cudaSuccess;
}
