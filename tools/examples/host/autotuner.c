/*
 * An autotuner that picks the fastest of three matrix products from a profiler's result. It needs
 * no daemon. On a GPU the kernels would simply be launched, and CUPTI would time them.
 *
 *     cc -O2 autotuner.c -lkprof -o autotuner && ./autotuner
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include <kprof_profiler.h>

#define N 128
#define RUNS 5

static float a[N][N], b[N][N], c[N][N];

/* Each sum waits for the one before it. */
static void by_dot_products(void)
{
	for (int i = 0; i < N; i++)
		for (int j = 0; j < N; j++)
			for (int k = 0; k < N; k++)
				c[i][j] += a[i][k] * b[k][j];
}

static void by_rows(void)
{
	for (int i = 0; i < N; i++)
		for (int k = 0; k < N; k++)
			for (int j = 0; j < N; j++)
				c[i][j] += a[i][k] * b[k][j];
}

/* Each step touches another cache line. */
static void by_columns(void)
{
	for (int j = 0; j < N; j++)
		for (int k = 0; k < N; k++)
			for (int i = 0; i < N; i++)
				c[i][j] += a[i][k] * b[k][j];
}

static const struct variant {
	const char *name;
	void (*run)(void);
} variants[] = {
	{"gemm_dot_products", by_dot_products},
	{"gemm_rows", by_rows},
	{"gemm_columns", by_columns},
};

#define VARIANTS (sizeof(variants) / sizeof(*variants))

static void check(int rc, const char *what)
{
	if (rc < 0)
		errx(1, "%s: %s", what, strerror(-rc));
}

static void run_each(void)
{
	for (size_t i = 0; i < VARIANTS; i++) {
		struct kprof_kernel kernel = {.size = sizeof(kernel), .name = variants[i].name};
		kprof_kernel_begin(&kernel);
		variants[i].run();
		kprof_kernel_end();
	}
}

/* One step warms the caches up, and the schedule closes the span after the last of the others. */
static struct kprof_result *measure(void)
{
	struct kprof_profiler_options options = {
		.size = sizeof(options), .warmup_steps = 1, .record_steps = RUNS, .repeat = 1};
	struct kprof_profiler *profiler;
	struct kprof_result *result = NULL;
	check(kprof_profiler_create(&options, &profiler), "create");
	check(kprof_profiler_prepare(profiler), "prepare");
	check(kprof_profiler_start(profiler), "start");
	while (!result) {
		run_each();
		check(kprof_profiler_step(profiler, &result), "step");
	}
	kprof_profiler_free(profiler);
	return result;
}

int main(void)
{
	for (int i = 0; i < N * N; i++)
		a[i / N][i % N] = b[i % N][i / N] = (float)(i % 7);
	struct kprof_result *result = measure();

	const char *fastest = NULL;
	uint64_t fastest_ns = UINT64_MAX;
	printf("%-18s %5s %10s %10s %10s\n", "variant", "runs", "min_ns", "avg_ns", "max_ns");
	for (size_t i = 0; i < VARIANTS; i++) {
		struct kprof_statistics times = {.size = sizeof(times)};
		check(kprof_result_find(result, variants[i].name, KPROF_MATCH_WHOLE, &times),
		      "find");
		printf("%-18s %5" PRIu64 " %10" PRIu64 " %10" PRIu64 " %10" PRIu64 "\n", times.name,
		       times.count, times.min_ns, times.avg_ns, times.max_ns);
		if (times.min_ns < fastest_ns) {
			fastest = variants[i].name;
			fastest_ns = times.min_ns;
		}
	}
	printf("fastest: %s (checksum %g)\n", fastest, c[N - 1][N - 1]);
	kprof_result_free(result);
	return 0;
}
