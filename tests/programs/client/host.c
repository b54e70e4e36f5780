/* Ranges, collectors and the profiler object, and kernels on the stand-in GPU to go with them. */
#include <dlfcn.h>
#include <errno.h>
#include <kprof_profiler.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/programs/client/client.h"

/* begin NAME LEVEL */
void host_begin(char **words)
{
	errno = EDOM;
	kprof_range_begin(words[0], KPROF_CATEGORY_ORDINARY, (uint32_t)client_number(words[1]));
	EXPECT(errno == EDOM);
}

void host_end(char **words)
{
	(void)words;
	kprof_range_end();
}

/* metric NAME VALUE */
void host_metric(char **words)
{
	kprof_metric_add(words[0], strtod(words[1], NULL));
}

/* timed NAME: a kernel that is timed on the host. */
void host_timed(char **words)
{
	kprof_kernel_begin(&(struct kprof_kernel){sizeof(struct kprof_kernel), .name = words[0]});
	kprof_kernel_end();
}

/* measured COUNT: kernel i has the value i for one of 40 metrics, unless i is a multiple of 3. */
void host_measured(char **words)
{
	for (uint64_t i = 0, count = client_number(words[0]); i < count; i++) {
		char name[8];
		snprintf(name, sizeof(name), "m%lu", i % 40);
		struct kprof_kernel kernel = {sizeof(kernel),
					      0,
					      name,
					      1,
					      .end_ns = 2,
					      .metrics = &(struct kprof_metric){name, (double)i},
					      .metric_count = i % 3 != 0};
		EXPECT(kprof_kernel_record(&kernel) == 0);
	}
}

/* collect REQUEST */
void host_collect(char **words)
{
	char message[256];
	int rc = kprof_collector_load(words[0], message, sizeof(message));
	printf("%d %s\n", rc, message);
}

static void *nest_ranges(void *index)
{
	for (int i = 0; i < 50; i++) {
		KPROF_RANGE_SCOPE("outer", KPROF_CATEGORY_GRAPH, 1);
		KPROF_RANGE_SCOPE("inner", KPROF_CATEGORY_COMPUTE, 1);
	}
	return index;
}

/* nest THREADS: 100 ranges each. */
void host_nest(char **words)
{
	workload_in_threads((unsigned)client_number(words[0]), nest_ranges);
}

static struct kprof_profiler *profiler;

/* profile TRACERS LEVEL: starts a span, with a new profiler the first time. */
void host_profile(char **words)
{
	struct kprof_profiler_options options = {sizeof(options), (uint32_t)client_number(words[0]),
						 .level = (uint32_t)client_number(words[1])};
	int rc = profiler ? 0 : kprof_profiler_create(&options, &profiler);
	if (rc == 0 && (rc = kprof_profiler_prepare(profiler)) == 0)
		rc = kprof_profiler_start(profiler);
	if (rc < 0)
		printf("{\"error\": %d}\n", -rc);
}

/* Ends the span, and prints its result. */
void host_result(char **words)
{
	(void)words;
	struct kprof_result *result;
	struct kprof_summary span = {.size = sizeof(span)};
	int rc = kprof_profiler_stop(profiler, &result);
	kprof_result_summary(result, &span);
	printf("{\"error\": %d, \"span\": %u, \"tracers\": %u, \"dropped\": %lu, \"invalid\": %lu, "
	       "\"total_ns\": %lu, \"warning\": \"%s\", \"names\": [",
	       -rc, span.span, span.tracers, span.dropped, span.invalid, span.kernel_total_ns,
	       span.warning ? span.warning : "");
	struct kprof_record record = {.size = sizeof(record)};
	for (uint64_t i = 0; kprof_result_record(result, i, &record) == 0; i++)
		printf("%s\"%s\"", i ? ", " : "", record.name);
	puts("]}");
	kprof_result_free(result);
}

void host_check_cupti(char **words)
{
	(void)words;
	const char *reason;
	puts(kprof_cupti_check(&reason) == 0 ? "usable" : reason);
}

#ifdef STANDIN_DRIVER_PATH
#include "tests/standin/gpu.h"

static const struct gpu *gpu;

/* Starts the stand-in's CUDA. */
void host_cuda(char **words)
{
	(void)words;
	void *driver = dlopen(STANDIN_DRIVER_PATH, RTLD_NOW);
	EXPECT(driver && ((CUresult(*)(unsigned))dlsym(driver, "cuInit"))(0) == CUDA_SUCCESS);
	gpu = dlsym(driver, "standin_gpu");
}

/* launch NAME DEVICE DELAY_NS: it starts that much later, and is unfinished until a wait. */
void host_launch(char **words)
{
	static _Atomic uint32_t correlation;
	struct work work = {
		.kind = CUPTI_ACTIVITY_KIND_DRIVER,
		.call = CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel,
		.name = words[0],
		.device = (uint32_t)client_number(words[1]),
		.correlation = ++correlation,
	};
	work.start_ns = work.end_ns = kprof_clock_ns();
	gpu->events.work(&work);
	work.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
	work.state = WORK_QUEUED;
	work.start_ns += client_number(words[2]);
	work.end_ns = work.start_ns + 1000;
	gpu->events.work(&work);
}

/* event sync|drop */
void host_event(char **words)
{
	if (strcmp(words[0], "sync") == 0)
		gpu->events.synchronize();
	else
		gpu->events.drop(1);
}
#endif
