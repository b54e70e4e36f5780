// The CUDA programs of the GPU check. Usage: workload NAME [NUMBER...]
// Each prints what it measured as one line of JSON. No kernel runs for more than a few seconds.
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <dlfcn.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <utility>
#include <vector>

#define CHECK(call) check(call, #call)

using Numbers = std::vector<long>;

static const size_t TRANSFER_BYTES = 4096;

static void check(cudaError_t error, const char *call)
{
	if (error == cudaSuccess)
		return;
	fprintf(stderr, "workload: %s: %s\n", call, cudaGetErrorString(error));
	_exit(99);
}

__global__ void empty()
{
}

template <int N> __global__ void numbered()
{
}

__device__ static void spin(long duration_ns)
{
	unsigned long long start, now;
	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
	do
		asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
	while (now - start < (unsigned long long)duration_ns);
}

template <int N> __global__ void timed(long duration_ns)
{
	spin(duration_ns);
}

__global__ void stuck(long duration_ns)
{
	spin(duration_ns);
}

__global__ void mix(const float *from, float *to)
{
	size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
	to[i] = 0.5f * from[i] + 0.25f * to[i] + 1.0f;
}

static void finish()
{
	CHECK(cudaGetLastError());
	CHECK(cudaDeviceSynchronize());
}

static cudaStream_t new_stream()
{
	cudaStream_t stream;
	CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
	return stream;
}

static char *new_device_memory()
{
	char *memory;
	CHECK(cudaMalloc(&memory, 2 * TRANSFER_BYTES));
	return memory;
}

static void launch_empty(long count, cudaStream_t stream)
{
	for (long i = 0; i < count; i++)
		empty<<<1, 1, 0, stream>>>();
}

template <typename Body> static cudaGraphExec_t capture(cudaStream_t stream, Body body)
{
	cudaGraph_t graph;
	cudaGraphExec_t executable;
	CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	body();
	CHECK(cudaStreamEndCapture(stream, &graph));
	CHECK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
	return executable;
}

template <int... N> static void launch_each(cudaStream_t stream, std::integer_sequence<int, N...>)
{
	for (auto kernel : {numbered<N>...})
		kernel<<<1, 32, 0, stream>>>();
}

// Waits now and then, as a real program does, so that the queue of launches stays short.
static void replay(cudaGraphExec_t graph, long count, cudaStream_t stream)
{
	for (long i = 1; i <= count; i++) {
		CHECK(cudaGraphLaunch(graph, stream));
		if (i % 20 == 0)
			CHECK(cudaStreamSynchronize(stream));
	}
	finish();
}

static void launch_on_two_streams(long rounds)
{
	static const char host[TRANSFER_BYTES] = {1};
	cudaStream_t first = new_stream(), second = new_stream();
	char *memory = new_device_memory();
	CHECK(cudaMemcpyAsync(memory, host, TRANSFER_BYTES, cudaMemcpyHostToDevice, first));
	CHECK(cudaMemsetAsync(memory + TRANSFER_BYTES, 1, TRANSFER_BYTES, second));
	for (long i = 0; i < rounds; i++) {
		numbered<0><<<dim3(2, 3, 4), dim3(32, 2, 1), 256, first>>>();
		numbered<1><<<1, 32, 0, second>>>();
		numbered<1><<<1, 32, 0, first>>>();
	}
	CHECK(cudaGetLastError());
}

// streams THREADS ROUNDS. The threads are gone before their kernels are waited for.
static int run_streams(const Numbers &numbers)
{
	std::vector<std::thread> threads;
	for (long i = 0; i < numbers[0]; i++)
		threads.emplace_back(launch_on_two_streams, numbers[1]);
	for (auto &thread : threads)
		thread.join();
	finish();
	return 0;
}

// graph REPLAYS
static int run_graph(const Numbers &numbers)
{
	cudaStream_t stream = new_stream();
	auto body = [=] { launch_each(stream, std::make_integer_sequence<int, 24>()); };
	replay(capture(stream, body), numbers[0], stream);
	return 0;
}

static void print_list(const char *before, const Numbers &values, const char *after)
{
	printf("%s[", before);
	for (size_t i = 0; i < values.size(); i++)
		printf("%s%ld", i ? ", " : "", values[i]);
	printf("]%s", after);
}

// Everything is queued behind a long kernel, so that no event waits for the host. The timed kernel
// runs once more than the events tell, since its first launch also loads it.
static Numbers time_with_events(void (*kernel)(long), long duration_ns, long count)
{
	cudaStream_t stream = new_stream();
	std::vector<cudaEvent_t> events(count + 1);
	for (auto &event : events)
		CHECK(cudaEventCreate(&event));
	kernel<<<1, 1, 0, stream>>>(duration_ns);
	finish();

	stuck<<<1, 1, 0, stream>>>(50000000);
	CHECK(cudaEventRecord(events[0], stream));
	for (long i = 1; i <= count; i++) {
		kernel<<<1, 1, 0, stream>>>(duration_ns);
		CHECK(cudaEventRecord(events[i], stream));
	}
	finish();

	Numbers elapsed_ns;
	for (long i = 0; i < count; i++) {
		float ms;
		CHECK(cudaEventElapsedTime(&ms, events[i], events[i + 1]));
		elapsed_ns.push_back((long)(ms * 1e6));
	}
	return elapsed_ns;
}

// durations COUNT NS NS NS
static int run_durations(const Numbers &numbers)
{
	print_list("{\"elapsed_ns\": [", time_with_events(timed<0>, numbers[1], numbers[0]), ", ");
	print_list("", time_with_events(timed<1>, numbers[2], numbers[0]), ", ");
	print_list("", time_with_events(timed<2>, numbers[3], numbers[0]), "]}\n");
	return 0;
}

template <typename Body> static double time_ns(Body body)
{
	auto start = std::chrono::steady_clock::now();
	body();
	finish();
	return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start)
		.count();
}

// 24 kernels that each move 48 MiB, as a small layer of a network does.
static cudaGraphExec_t capture_mixing(cudaStream_t stream)
{
	const unsigned floats = 4 << 20, threads = 256;
	float *arrays;
	CHECK(cudaMalloc(&arrays, 24 * sizeof(float) * floats));
	CHECK(cudaMemsetAsync(arrays, 0x3c, 24 * sizeof(float) * floats, stream));
	return capture(stream, [=] {
		for (size_t i = 0; i < 24; i++)
			mix<<<floats / threads, threads, 0, stream>>>(
				arrays + i * floats, arrays + (i + 12) % 24 * floats);
	});
}

// speed LAUNCHES REPLAYS. A tenth as many of each come first, to warm up.
static int run_speed(const Numbers &numbers)
{
	cudaStream_t stream = new_stream();
	cudaGraphExec_t graph = capture_mixing(stream);
	time_ns([&] { launch_empty(numbers[0] / 10, stream); });
	double loop_ns = time_ns([&] { launch_empty(numbers[0], stream); });
	replay(graph, numbers[1] / 10, stream);
	double graph_ns = time_ns([&] { replay(graph, numbers[1], stream); });
	printf("{\"launch_ns\": %.1f, \"replay_ns\": %.1f}\n", loop_ns / numbers[0],
	       graph_ns / numbers[1]);
	return 0;
}

// A language model's step for one token: 80 layers of 25 kernels, each of a few microseconds.
static cudaGraphExec_t capture_decoding(cudaStream_t stream)
{
	const unsigned layers = 80, threads = 256, floats = 256 * threads;
	const unsigned blocks[] = {1, 32, 128, 16, 256};
	const size_t bytes = (layers + 1) * sizeof(float) * floats;
	float *arrays;
	CHECK(cudaMalloc(&arrays, bytes));
	CHECK(cudaMemsetAsync(arrays, 0x3c, bytes, stream));
	return capture(stream, [&] {
		for (size_t layer = 0; layer < layers; layer++)
			for (size_t i = 0; i < 25; i++)
				mix<<<blocks[i % 5], threads, 0, stream>>>(
					arrays + layer * floats, arrays + (layer + 1) * floats);
	});
}

// decode STEPS. Each step is waited for, since the next one needs its token.
static int run_decode(const Numbers &numbers)
{
	cudaStream_t stream = new_stream();
	cudaGraphExec_t graph = capture_decoding(stream);
	auto decode = [&](long steps) {
		for (long i = 0; i < steps; i++)
			replay(graph, 1, stream);
	};
	decode(numbers[0] / 10);
	printf("{\"replay_ns\": %.1f}\n", time_ns([&] { decode(numbers[0]); }) / numbers[0]);
	return 0;
}

static long cpu_ns(clockid_t clock)
{
	timespec used;
	clock_gettime(clock, &used);
	return used.tv_sec * 1000000000 + used.tv_nsec;
}

static long resident_bytes()
{
	long size, resident;
	FILE *file = fopen("/proc/self/statm", "r");
	if (!file || fscanf(file, "%ld %ld", &size, &resident) != 2) {
		perror("workload: /proc/self/statm");
		_exit(99);
	}
	fclose(file);
	return resident * sysconf(_SC_PAGESIZE);
}

// soak KERNELS REPLAYS. The graph has a copy and a memset too. Memory and CPU time are read for
// each tenth of the replays.
static int run_soak(const Numbers &numbers)
{
	cudaStream_t stream = new_stream();
	char *memory = new_device_memory();
	cudaGraphExec_t graph = capture(stream, [&] {
		CHECK(cudaMemsetAsync(memory, 1, TRANSFER_BYTES, stream));
		launch_empty(numbers[0], stream);
		CHECK(cudaMemcpyAsync(memory + TRANSFER_BYTES, memory, TRANSFER_BYTES,
				      cudaMemcpyDeviceToDevice, stream));
	});
	Numbers host_bytes, device_bytes, launcher_cpu_ns, others_cpu_ns;
	for (int tenth = 0; tenth < 10; tenth++) {
		size_t available, total;
		long thread_ns = cpu_ns(CLOCK_THREAD_CPUTIME_ID);
		long process_ns = cpu_ns(CLOCK_PROCESS_CPUTIME_ID);
		replay(graph, numbers[1] / 10, stream);
		launcher_cpu_ns.push_back(cpu_ns(CLOCK_THREAD_CPUTIME_ID) - thread_ns);
		others_cpu_ns.push_back(cpu_ns(CLOCK_PROCESS_CPUTIME_ID) - process_ns -
					launcher_cpu_ns.back());
		CHECK(cudaMemGetInfo(&available, &total));
		host_bytes.push_back(resident_bytes());
		device_bytes.push_back((long)(total - available));
	}
	print_list("{\"host_bytes\": ", host_bytes, ", ");
	print_list("\"launcher_cpu_ns\": ", launcher_cpu_ns, ", ");
	print_list("\"others_cpu_ns\": ", others_cpu_ns, ", ");
	print_list("\"device_bytes\": ", device_bytes, "}\n");
	return 0;
}

// All the ways to end take KERNELS STATUS.
static int run_return(const Numbers &numbers)
{
	launch_empty(numbers[0], 0);
	finish();
	return (int)numbers[1];
}

static int run_exit_busy(const Numbers &numbers)
{
	run_return(numbers);
	stuck<<<1, 1>>>(300000000);
	exit((int)numbers[1]);
}

static int run_reset(const Numbers &numbers)
{
	run_return(numbers);
	CHECK(cudaDeviceReset());
	return (int)numbers[1];
}

// Ends with its child's status.
static int run_fork(const Numbers &numbers)
{
	int status;
	launch_empty(numbers[0] / 2, 0);
	finish();
	pid_t child = fork();
	if (child == 0)
		exit((int)numbers[1]);
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return 99;
	launch_empty(numbers[0] - numbers[0] / 2, 0);
	finish();
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

// The sleep lets a tracer reach its daemon, which can then tell that the rest is missing.
static int run_sigterm(const Numbers &numbers)
{
	launch_empty(numbers[0] / 2, 0);
	finish();
	sleep(1);
	launch_empty(numbers[0] - numbers[0] / 2, 0);
	finish();
	kill(getpid(), SIGTERM);
	sleep(5);
	return 99;
}

// Prints the phase's name, and waits until it can remove a file of that name.
static void end_phase(int phase)
{
	char gate[24];
	snprintf(gate, sizeof(gate), "phase%d", phase);
	finish();
	puts(gate);
	fflush(stdout);
	while (unlink(gate) != 0)
		usleep(1000);
}

// phases KERNELS. Each of three phases has a kernel of its own.
static int run_phases(const Numbers &numbers)
{
	void (*const kernels[])() = {numbered<0>, numbered<1>, numbered<2>};
	for (int phase = 0; phase < 3; phase++) {
		for (long i = 0; i < numbers[0]; i++)
			kernels[phase]<<<1, 1>>>();
		end_phase(phase);
	}
	return 0;
}

// graph-phases REPLAYS. Each of three phases makes a graph of 10 kernels of its own, and replays
// all graphs made so far.
static int run_graph_phases(const Numbers &numbers)
{
	void (*const kernels[])() = {numbered<0>, numbered<1>, numbered<2>};
	cudaStream_t stream = new_stream();
	std::vector<cudaGraphExec_t> graphs;
	for (int phase = 0; phase < 3; phase++) {
		graphs.push_back(capture(stream, [&] {
			for (int i = 0; i < 10; i++)
				kernels[phase]<<<1, 1, 0, stream>>>();
		}));
		for (cudaGraphExec_t graph : graphs)
			replay(graph, numbers[0], stream);
		end_phase(phase);
	}
	return 0;
}

// Lets the injected probe, if that is what is injected, make its experiment now.
static void cue_probe()
{
	const char *path = getenv("CUDA_INJECTION64_PATH");
	void *library = path ? dlopen(path, RTLD_NOW | RTLD_NOLOAD) : nullptr;
	if (void *cue = library ? dlsym(library, "probe_cue") : nullptr)
		((void (*)())cue)();
}

// cue BEFORE AFTER
static int run_cue(const Numbers &numbers)
{
	launch_empty(numbers[0], 0);
	finish();
	cue_probe();
	launch_empty(numbers[1], 0);
	finish();
	return 0;
}

// stuck MILLISECONDS. Says so once the kernel is under way.
static int run_stuck(const Numbers &numbers)
{
	stuck<<<1, 1>>>(numbers[0] * 1000000);
	CHECK(cudaGetLastError());
	usleep(300000);
	printf("{\"stuck\": true}\n");
	fflush(stdout);
	cue_probe();
	finish();
	return 0;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		int (*run)(const Numbers &numbers);
		int number_count;
	} workloads[] = {
		{"streams", run_streams, 2},
		{"graph", run_graph, 1},
		{"durations", run_durations, 4},
		{"speed", run_speed, 2},
		{"decode", run_decode, 1},
		{"soak", run_soak, 2},
		{"return", run_return, 2},
		{"exit-busy", run_exit_busy, 2},
		{"reset", run_reset, 2},
		{"fork", run_fork, 2},
		{"sigterm", run_sigterm, 2},
		{"cue", run_cue, 2},
		{"stuck", run_stuck, 1},
		{"phases", run_phases, 1},
		{"graph-phases", run_graph_phases, 1},
	};
	Numbers numbers;
	for (int i = 2; i < argc; i++)
		numbers.push_back(strtol(argv[i], nullptr, 10));
	for (const auto &workload : workloads)
		if (argc == 2 + workload.number_count && !strcmp(argv[1], workload.name))
			return workload.run(numbers);
	fprintf(stderr, "usage: workload NAME [NUMBER...]\n");
	return 2;
}
