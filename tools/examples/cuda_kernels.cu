/*
 * Shows that kprof traces a CUDA program that makes no kprof call.
 *
 *     nvcc cuda_kernels.cu -o cuda_kernels
 *     kprofctl run -- ./cuda_kernels
 */
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int STEPS = 200;
constexpr int SIDE = 512;
constexpr int COUNT = SIDE * SIDE;
constexpr int TILE = 16;
constexpr int THREADS = 256;

template <typename T> __global__ void saxpy(int n, T a, const T *x, T *y)
{
	int i = blockIdx.x * blockDim.x + threadIdx.x;
	if (i < n)
		y[i] += a * x[i];
}

__global__ void tiled_gemm(const float *a, const float *b, float *c)
{
	__shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
	int row = blockIdx.y * TILE + threadIdx.y, column = blockIdx.x * TILE + threadIdx.x;
	float sum = 0;
	for (int start = 0; start < SIDE; start += TILE) {
		a_tile[threadIdx.y][threadIdx.x] = a[row * SIDE + start + threadIdx.x];
		b_tile[threadIdx.y][threadIdx.x] = b[(start + threadIdx.y) * SIDE + column];
		__syncthreads();
		for (int k = 0; k < TILE; k++)
			sum += a_tile[threadIdx.y][k] * b_tile[k][threadIdx.x];
		__syncthreads();
	}
	c[row * SIDE + column] = sum;
}

__global__ void reduce_sum(const float *values, float *total)
{
	float sum = values[blockIdx.x * blockDim.x + threadIdx.x];
	for (int distance = warpSize / 2; distance > 0; distance /= 2)
		sum += __shfl_down_sync(~0U, sum, distance);
	if (threadIdx.x % warpSize == 0)
		atomicAdd(total, sum);
}

static void check(cudaError_t error)
{
	if (error == cudaSuccess)
		return;
	fprintf(stderr, "cuda_kernels: %s\n", cudaGetErrorString(error));
	exit(EXIT_FAILURE);
}

int main()
{
	float *x, *y, *total;
	check(cudaMalloc(&x, COUNT * sizeof(float)));
	check(cudaMalloc(&y, COUNT * sizeof(float)));
	check(cudaMalloc(&total, sizeof(float)));
	std::vector<float> input(COUNT, 1.0f / SIDE);
	check(cudaMemcpy(x, input.data(), COUNT * sizeof(float), cudaMemcpyHostToDevice));

	for (int step = 0; step < STEPS; step++) {
		check(cudaMemsetAsync(total, 0, sizeof(float)));
		tiled_gemm<<<dim3(SIDE / TILE, SIDE / TILE), dim3(TILE, TILE)>>>(x, x, y);
		saxpy<<<COUNT / THREADS, THREADS>>>(COUNT, 2.0f, x, y);
		reduce_sum<<<COUNT / THREADS, THREADS>>>(y, total);
		check(cudaGetLastError());
	}

	float sum;
	check(cudaMemcpy(&sum, total, sizeof(sum), cudaMemcpyDeviceToHost));
	printf("%d steps on the GPU; the sum is %.0f, and should be %d\n", STEPS, sum, 3 * SIDE);
	return 0;
}
