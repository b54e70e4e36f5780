/*
 * clock_stepper SECONDS: steps this process's wall clock by that much while every kind of timed
 * record and a profiler's span are open. It prints the span, and its own readings, as JSON.
 */
#include <inttypes.h>
#include <kprof_profiler.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "proto/util/clock.h"

#ifdef WITH_NVTX
#include <nvtx3/nvToolsExt.h>
#else
#define nvtxRangePushA(name) (void)0
#define nvtxRangePop() (void)0
#define nvtxRangeStartA(name) 0
#define nvtxRangeEnd(id) (void)(id)
#define nvtxMarkA(name) (void)0
#endif

#define PAUSE_US 10000

static atomic_long step_seconds;

/* This replaces libc's for the whole process. As in the kernel, only the wall clocks step. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *time)
{
	int rc = (int)syscall(SYS_clock_gettime, clock, time);
	if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)
		time->tv_sec += step_seconds;
	return rc;
}

static void record_after_the_step(void)
{
	uint64_t before_ns = kprof_clock_ns();
	kprof_range_begin("after", KPROF_CATEGORY_ORDINARY, 1);
	printf("\"after\": [%" PRIu64 ", %" PRIu64 "], ", before_ns, kprof_clock_ns());
	kprof_range_end();
	nvtxMarkA("nvtx mark");

	usleep(PAUSE_US);
	kprof_range_record(&(struct kprof_range){.size = sizeof(struct kprof_range),
						 .name = "given",
						 .duration_ns = MILLISECOND_NS});
	struct kprof_kernel kernel = {.size = sizeof(kernel), .name = "given kernel"};
	kernel.start_ns = kprof_clock_ns();
	kernel.end_ns = kernel.start_ns + 1;
	kprof_kernel_record(&kernel);
}

static void record_around_the_step(long seconds)
{
	uint64_t before_ns = kprof_clock_ns();
	kprof_range_begin("outer", KPROF_CATEGORY_ORDINARY, 1);
	printf("\"outer\": [%" PRIu64 ", %" PRIu64 "], ", before_ns, kprof_clock_ns());
	nvtxRangePushA("nvtx pushed");
	uint64_t id = nvtxRangeStartA("nvtx started");
	kprof_range_begin("inner", KPROF_CATEGORY_ORDINARY, 1);
	kprof_kernel_begin(&(struct kprof_kernel){sizeof(struct kprof_kernel), .name = "kernel"});
	usleep(PAUSE_US);
	step_seconds = seconds;
	usleep(PAUSE_US);
	kprof_kernel_end();
	kprof_range_end();
	nvtxRangeEnd(id);
	nvtxRangePop();
	record_after_the_step();
	kprof_range_end();
}

static void print_result(const struct kprof_result *result)
{
	struct kprof_summary span = {.size = sizeof(span)};
	kprof_result_summary(result, &span);
	printf("\"span_ns\": %" PRIu64 ", \"warning\": \"%s\", \"durations\": {",
	       span.end_ns - span.start_ns, span.warning ? span.warning : "");
	struct kprof_record record = {.size = sizeof(record)};
	for (uint64_t i = 0; kprof_result_record(result, i, &record) == 0; i++)
		printf("%s\"%s\": %" PRIu64, i ? ", " : "", record.name,
		       record.end_ns - record.start_ns);
	printf("}");
}

int main(int count, char **words)
{
	struct kprof_profiler_options options = {sizeof(options),
						 .tracers = KPROF_TRACER_HOST | KPROF_TRACER_NVTX};
	struct kprof_profiler *profiler;
	struct kprof_result *result;
	uint64_t began_ns = clock_steady_ns();
	if (count != 2 || kprof_profiler_create(&options, &profiler) < 0 ||
	    kprof_profiler_prepare(profiler) < 0 || kprof_profiler_start(profiler) < 0)
		return EXIT_FAILURE;

	/* This begins in the first span and ends in the second, so it is in neither result. */
	uint64_t id = nvtxRangeStartA("nvtx earlier");
	if (kprof_profiler_stop(profiler, NULL) < 0 || kprof_profiler_start(profiler) < 0)
		return EXIT_FAILURE;
	printf("{");
	record_around_the_step(strtol(words[1], NULL, 10));
	nvtxRangeEnd(id);
	if (kprof_profiler_stop(profiler, &result) < 0)
		return EXIT_FAILURE;
	print_result(result);
	printf(", \"elapsed_ns\": %" PRIu64 "}\n", clock_steady_ns() - began_ns);
	kprof_result_free(result);
	return kprof_profiler_free(profiler);
}
