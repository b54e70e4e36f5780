// Ranges and spans around real launches. Usage: host_side ranges|spans
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <kprof_profiler.h>
#include <nvtx3/nvToolsExt.h>
#include <thread>

#define CHECK(call) check((int)(call), #call)

static const long BLOCKING_NS = 300000000;

static void check(int error, const char *call)
{
	if (error == 0)
		return;
	fprintf(stderr, "host_side: %s gave %d\n", call, error);
	exit(99);
}

template <int N> __global__ void numbered()
{
}

__global__ void blocking(long duration_ns)
{
	unsigned long long start, now;
	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
	do
		asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
	while (now - start < (unsigned long long)duration_ns);
}

template <int N> static void launch(int count, cudaStream_t stream = nullptr)
{
	for (int i = 0; i < count; i++)
		numbered<N><<<1, 1, 0, stream>>>();
}

// A kernel's first launch loads it, which may wait for the device.
static void load_kernels()
{
	launch<0>(1);
	launch<1>(1);
	launch<2>(1);
	launch<3>(1);
	CHECK(cudaDeviceSynchronize());
}

static cudaGraphExec_t capture_graph()
{
	cudaStream_t stream;
	cudaGraph_t graph;
	cudaGraphExec_t executable;
	CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
	CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	launch<3>(3, stream);
	CHECK(cudaStreamEndCapture(stream, &graph));
	CHECK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
	return executable;
}

// All is queued behind one long kernel, and so runs when its range has ended.
static void run_ranges()
{
	load_kernels();
	cudaGraphExec_t graph = capture_graph();
	{
		KPROF_RANGE_SCOPE("outer", KPROF_CATEGORY_COMPUTE, 1);
		blocking<<<1, 1>>>(BLOCKING_NS);
		std::thread other([] {
			KPROF_RANGE_SCOPE("other thread", KPROF_CATEGORY_COMPUTE, 1);
			launch<2>(100);
		});
		for (int step = 0; step < 10; step++) {
			launch<0>(10);
			nvtxRangePushA("inner");
			launch<1>(10);
			nvtxRangePop();
			KPROF_RANGE_SCOPE("replay", KPROF_CATEGORY_GRAPH, 1);
			CHECK(cudaGraphLaunch(graph, nullptr));
		}
		other.join();
	}
	CHECK(cudaDeviceSynchronize());
}

static unsigned long stop(kprof_profiler *profiler)
{
	kprof_result *result;
	kprof_summary summary = {};
	summary.size = sizeof(summary);
	CHECK(kprof_profiler_stop(profiler, &result));
	CHECK(kprof_result_summary(result, &summary));
	if (summary.warning)
		printf("{\"warning\": \"%s\"}\n", summary.warning);
	kprof_result_free(result);
	return summary.kernel_count;
}

// The program itself never waits at the edge of a span.
static void run_spans()
{
	kprof_profiler_options options = {};
	options.size = sizeof(options);
	options.tracers = KPROF_TRACER_GPU;
	kprof_profiler *profiler;
	load_kernels();
	CHECK(kprof_profiler_create(&options, &profiler));
	CHECK(kprof_profiler_prepare(profiler));

	blocking<<<1, 1>>>(BLOCKING_NS);
	launch<3>(5);
	CHECK(kprof_profiler_start(profiler));
	launch<0>(10);
	unsigned long first = stop(profiler);

	CHECK(kprof_profiler_start(profiler));
	blocking<<<1, 1>>>(BLOCKING_NS);
	launch<1>(20);
	unsigned long second = stop(profiler);
	CHECK(kprof_profiler_free(profiler));
	launch<3>(5);
	CHECK(cudaDeviceSynchronize());
	printf("{\"kernels\": [%lu, %lu]}\n", first, second);
}

int main(int argc, char **argv)
{
	if (argc == 2 && !strcmp(argv[1], "ranges"))
		run_ranges();
	else if (argc == 2 && !strcmp(argv[1], "spans"))
		run_spans();
	else
		return 2;
	return 0;
}
