/*
 * A bare CUPTI client to inject in place of libkprof, with which it shares no code. It is the
 * baseline for overhead, and asks CUPTI what the documentation leaves open. At exit it prints a
 * line of JSON. PROBE_CUPTI is the library to use if none is loaded, PROBE_POOL_LIMIT is how many
 * device buffers a context may have, and PROBE_MODE is one of:
 *
 *   discard       traces kernels, copies and memsets, and frees its buffers unread
 *   count         reads them too
 *   kernels-only  the same with no copies or memsets
 *   graph-trace   as count, with one record for each launch of a graph in place of its kernels
 *   driver-call   calls the driver inside InitializeInjection
 *   register      on the program's cue, registers a second pair of callbacks
 *   force         on the program's cue, forces a flush
 */
#include <cupti.h>
#include <dlfcn.h>
#include <err.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BUFFER_BYTES (256 * 1024)
#define EXPORT __attribute__((visibility("default")))
#define FIND(library, function) ((__typeof__(function) *)find(library, #function))
#define CUPTI(function, ...) check(FIND(cupti, function)(__VA_ARGS__), #function)

EXPORT int InitializeInjection(void);
EXPORT void probe_cue(void);

static void *cupti;
static __typeof__(cuptiActivityGetNextRecord) *next_record;
static const char *mode;
static pid_t pid;

static atomic_ulong used_bytes, kernels[2], untimed, unfinished_named, unfinished_started;
static atomic_ulong kernels_at_cue, graphs;

static bool in_mode(const char *name)
{
	return !strcmp(mode, name);
}

static void *find(void *library, const char *name)
{
	void *function = library ? dlsym(library, name) : NULL;
	if (!function) {
		warnx("probe: cannot find %s: %s", name, dlerror() ?: "its library is not loaded");
		_exit(98);
	}
	return function;
}

static void check(CUptiResult result, const char *function)
{
	if (result != CUPTI_SUCCESS) {
		warnx("probe: %s gave CUPTI error %d", function, result);
		_exit(98);
	}
}

static void request(uint8_t **buffer, size_t *size, size_t *max_records)
{
	*buffer = calloc(1, BUFFER_BYTES);
	*size = *buffer ? BUFFER_BYTES : 0;
	*max_records = 0;
}

static void read_buffer(uint8_t *buffer, size_t used, atomic_ulong *kernel_count)
{
	CUpti_Activity *record = NULL;
	used_bytes += used;
	while (!in_mode("discard") && next_record(buffer, used, &record) == CUPTI_SUCCESS) {
		if (record->kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE)
			graphs++;
		if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
			continue;
		const CUpti_ActivityKernel9 *kernel = (const CUpti_ActivityKernel9 *)record;
		++*kernel_count;
		if (kernel->start && kernel->end >= kernel->start)
			continue;
		untimed++;
		unfinished_named += kernel->name && strstr(kernel->name, "stuck");
		unfinished_started += kernel->start != 0;
	}
	free(buffer);
}

static void complete_first(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
			   size_t used)
{
	(void)context, (void)stream, (void)size;
	read_buffer(buffer, used, &kernels[0]);
}

static void complete_second(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
			    size_t used)
{
	(void)context, (void)stream, (void)size;
	read_buffer(buffer, used, &kernels[1]);
}

static void report(void)
{
	if (getpid() != pid)
		return;
	/* The context may be gone by now, so a failure is only reported. */
	CUptiResult flushed = FIND(cupti, cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	printf("{\"used_bytes\": %lu, \"kernels\": %lu, \"second_kernels\": %lu, \"untimed\": %lu, "
	       "\"kernels_at_cue\": %lu, \"unfinished_named\": %lu, \"unfinished_started\": %lu, "
	       "\"graphs\": %lu, \"last_flush\": %d}\n",
	       used_bytes, kernels[0], kernels[1], untimed, kernels_at_cue, unfinished_named,
	       unfinished_started, graphs, flushed);
	fflush(stdout);
}

/* Each result is printed at once, since the next call may never return. */
static void call_driver(void)
{
	int count;
	void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
	dprintf(STDOUT_FILENO, "cuDeviceGetCount gives %d\n",
		FIND(driver, cuDeviceGetCount)(&count));
	dprintf(STDOUT_FILENO, "cuInit gives %d\n", FIND(driver, cuInit)(0));
}

static void start_tracing(void)
{
	/* Without the driver, some releases of CUPTI crash in their first call. */
	find(dlopen("libcuda.so.1", RTLD_NOW), "cuInit");
	cupti = dlopen("libcupti.so.13", RTLD_NOW | RTLD_NOLOAD);
	cupti = cupti ?: dlopen("libcupti.so.12", RTLD_NOW | RTLD_NOLOAD);
	cupti = cupti ?: dlopen(getenv("PROBE_CUPTI") ?: "libcupti.so", RTLD_NOW);
	next_record = FIND(cupti, cuptiActivityGetNextRecord);

	uint8_t zeroed = 1;
	size_t bytes = sizeof(zeroed);
	CUPTI(cuptiActivitySetAttribute, CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, &bytes,
	      &zeroed);
	const char *pool_limit = getenv("PROBE_POOL_LIMIT");
	if (pool_limit) {
		size_t limit = strtoul(pool_limit, NULL, 10);
		bytes = sizeof(limit);
		CUPTI(cuptiActivitySetAttribute, CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT,
		      &bytes, &limit);
	}
	CUPTI(cuptiActivityRegisterCallbacks, request, complete_first);
	CUPTI(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
	atexit(report);
	if (in_mode("kernels-only"))
		return;
	CUPTI(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_MEMCPY);
	CUPTI(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_MEMCPY2);
	CUPTI(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_MEMSET);
	if (in_mode("graph-trace"))
		CUPTI(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
}

int InitializeInjection(void)
{
	if (mode)
		return 1;
	mode = getenv("PROBE_MODE") ?: "discard";
	pid = getpid();
	if (in_mode("driver-call"))
		call_driver();
	else
		start_tracing();
	return 1;
}

void probe_cue(void)
{
	if (in_mode("register"))
		CUPTI(cuptiActivityRegisterCallbacks, request, complete_second);
	if (in_mode("force"))
		CUPTI(cuptiActivityFlushAll, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	kernels_at_cue = kernels[0];
}
