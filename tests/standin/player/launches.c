/* Runs the player's commands that use the GPU. */
#include "tests/standin/player/launches.h"

#include "proto/util/clock.h"
#include "tests/standin/gpu.h"
#include "tests/standin/injection.h"

#include <dlfcn.h>
#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define UNKNOWN_KIND 9999

/* In the order of their enums. */
static const char *const states[] = {"finished", "queued", "running", NULL};
static const char *const directions[] = {"unknown", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA",
					 "AtoD",    "DtoA", "DtoD", "HtoH", "PtoP", NULL};
static const char *const memories[] = {"unknown",       "pageable",       "pinned",
				       "device",        "array",          "managed",
				       "device_static", "managed_static", NULL};

#define LAUNCH_CALLS(X)                                                                            \
	X(cuLaunchKernel), X(cuLaunchKernel_ptsz), X(cuLaunchKernelEx), X(cuLaunchKernelEx_ptsz),  \
		X(cuLaunchCooperativeKernel), X(cuLaunchCooperativeKernel_ptsz), X(cuGraphLaunch), \
		X(cuGraphLaunch_ptsz)
#define CALL_NAME(call) #call
#define CALL_ID(call) CUPTI_DRIVER_TRACE_CBID_##call
static const char *const call_names[] = {LAUNCH_CALLS(CALL_NAME), NULL};
static const CUpti_CallbackId call_ids[] = {LAUNCH_CALLS(CALL_ID)};

static void *driver;
static const struct gpu *gpu; /* NULL: there is no driver, and work goes nowhere */
static atomic_uint last_correlation;
static _Thread_local struct {
	uint32_t id, correlation, next_node;
} current_graph;

void launches_load_driver(void)
{
	const char *choice = getenv("STANDIN_DRIVER");
	if (choice && !strcmp(choice, "none"))
		return;
	driver = dlopen(getenv("STANDIN_DRIVER_FILE") ?: STANDIN_DRIVER_PATH, RTLD_NOW);
	if (!driver)
		errx(EXIT_FAILURE, "%s", dlerror());
	gpu = dlsym(driver, "standin_gpu");
}

static void start_cuda(void)
{
	if (driver)
		((CUresult(*)(unsigned))dlsym(driver, "cuInit"))(0);
	else
		injection_load();
}

static bool have_gpu(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start_cuda);
	return gpu != NULL;
}

void play_init(const struct step *step)
{
	have_gpu();
	for (uint64_t i = 1; i < step_number(step, "count", 1); i++)
		injection_load();
}

static void read_triple(const struct step *step, const char *key, int32_t triple[3])
{
	const char *text = step_text(step, key) ?: "";
	for (size_t i = 0; i < 3; i++) {
		char *end;
		triple[i] = *text ? (int32_t)strtol(text, &end, 10) : 1;
		if (*text)
			text = end + (*end == ',');
	}
	if (*text)
		step_fail(step, "not up to three numbers", key);
}

/* Reports the driver call that launches some work, and gives their correlation id. */
static uint32_t make_call(const struct step *step, CUpti_CallbackId usual, uint32_t device)
{
	struct work call = {
		.kind = CUPTI_ACTIVITY_KIND_DRIVER,
		.call = step_text(step, "call") ? call_ids[step_choice(step, "call", call_names, 0)]
						: usual,
		.device = device,
		.correlation = (uint32_t)step_number(step, "correlation", ++last_correlation),
		.start_ns = clock_wall_ns(),
	};
	call.end_ns = clock_wall_ns();
	gpu->events.work(&call);
	return call.correlation;
}

static void launch(const struct step *step, struct work work, CUpti_CallbackId call)
{
	uint64_t count = step_number(step, "count", 1);
	uint64_t pace_us = step_number(step, "pace_us", 0);
	uint64_t duration_ns = step_number(step, "duration", 1000);
	work.device = (uint32_t)step_number(step, "device", 0);
	work.stream = (uint32_t)step_number(step, "stream", 7);
	work.bytes = step_number(step, "bytes", 0);
	work.state = (enum work_state)step_choice(step, "state", states, WORK_FINISHED);
	work.graph = current_graph.id;
	if (!have_gpu())
		return;

	for (uint64_t i = 0; i < count; i++) {
		work.correlation =
			work.graph ? current_graph.correlation : make_call(step, call, work.device);
		work.node = work.graph ? current_graph.next_node++ : 0;
		work.start_ns = step_text(step, "start")
					? step_number(step, "start", 0) + i * duration_ns
					: clock_wall_ns();
		work.end_ns = step_number(step, "end", work.start_ns + duration_ns);
		if (step_number(step, "untimed", 0))
			work.start_ns = work.end_ns = 0;
		gpu->events.work(&work);
		if (pace_us)
			usleep((useconds_t)pace_us);
	}
}

void play_kernel(const struct step *step)
{
	struct work work = {
		.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
		.name = step_text(step, "name"),
		.registers = (uint32_t)step_number(step, "registers", 32),
		.static_shared_bytes = (uint32_t)step_number(step, "static_shared", 0),
		.dynamic_shared_bytes = (uint32_t)step_number(step, "dynamic_shared", 0),
	};
	read_triple(step, "grid", work.grid);
	read_triple(step, "block", work.block);
	launch(step, work, CALL_ID(cuLaunchKernel));
}

static uint8_t read_memory(const struct step *step, const char *key, size_t usual)
{
	return (uint8_t)step_choice(step, key, memories, usual);
}

void play_memcpy(const struct step *step)
{
	struct work work = {
		.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
		.copy_kind = (uint8_t)step_choice(step, "direction", directions,
						  CUPTI_ACTIVITY_MEMCPY_KIND_HTOD),
		.source_memory = read_memory(step, "source", CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE),
		.target_memory = read_memory(step, "target", CUPTI_ACTIVITY_MEMORY_KIND_DEVICE),
	};
	launch(step, work, CALL_ID(cuMemcpyAsync));
}

void play_memcpy2(const struct step *step)
{
	struct work work = {
		.kind = CUPTI_ACTIVITY_KIND_MEMCPY2,
		.copy_kind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP,
		.source_memory = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
		.target_memory = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
		.peer_device = (uint32_t)step_number(step, "peer", 1),
	};
	launch(step, work, CALL_ID(cuMemcpyPeerAsync));
}

void play_memset(const struct step *step)
{
	struct work work = {
		.kind = CUPTI_ACTIVITY_KIND_MEMSET,
		.target_memory = read_memory(step, "target", CUPTI_ACTIVITY_MEMORY_KIND_DEVICE),
	};
	launch(step, work, CALL_ID(cuMemsetD8Async));
}

void play_unknown(const struct step *step)
{
	(void)step;
	if (have_gpu())
		gpu->events.work(&(struct work){.kind = (CUpti_ActivityKind)UNKNOWN_KIND});
}

void play_graph(const struct step *step)
{
	for (uint64_t i = 0; have_gpu() && i < step_number(step, "count", 1); i++) {
		current_graph.id = (uint32_t)step_number(step, "id", 1);
		current_graph.next_node = 0;
		current_graph.correlation =
			make_call(step, CALL_ID(cuGraphLaunch), GPU_MAX_DEVICES);
		script_play(step->body);
	}
	current_graph.id = 0;
}

void play_drop(const struct step *step)
{
	if (have_gpu())
		gpu->events.drop(step_number(step, "count", 1));
}

void play_sync(const struct step *step)
{
	(void)step;
	if (have_gpu())
		gpu->events.synchronize();
}

void play_unload(const struct step *step)
{
	(void)step;
	if (have_gpu())
		gpu->events.unload();
}

void play_hang(const struct step *step)
{
	(void)step;
	if (have_gpu())
		gpu->events.hang();
}

void play_exhaust_device_buffers(const struct step *step)
{
	(void)step;
	if (have_gpu())
		gpu->events.exhaust_device_buffers();
}

void launches_finish(void)
{
	if (gpu)
		gpu->events.synchronize();
}

void play_shutdown(const struct step *step)
{
	(void)step;
	if (have_gpu())
		gpu->shut_down();
}
