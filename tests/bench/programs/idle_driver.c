/* A libcuda.so.1 for bench_buffers, which tells its version and has no GPU. */
#include <cuda.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
CUresult cuDriverGetVersion(int *version)
{
	*version = CUDA_VERSION;
	return CUDA_SUCCESS;
}
