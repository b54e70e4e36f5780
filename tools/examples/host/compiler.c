/*
 * Records host ranges in a mock compiler, whose passes sleep for known times.
 *
 *     cc compiler.c -lkprof -o compiler
 *     kprofctl run -- ./compiler && kprofctl ranges
 *
 * Of the 400 ms, the self times are:
 *
 *     compile    build            40 ms   100% of its category   10% of all
 *     fuse_pass  fuse_elementwise 120     75%                    30%
 *     fuse_pass  fuse_reduce      40      25%                    10%
 *     codegen    emit             80      100%                   20%
 *     assembler  assemble         120     100%                   30%
 */
#include <unistd.h>

#include <kprof.h>

static void work_for(unsigned milliseconds)
{
	usleep(1000 * milliseconds);
}

static void fuse(const char *pass, unsigned milliseconds)
{
	KPROF_RANGE_SCOPE(pass, KPROF_CATEGORY_FUSE_PASS, 1);
	/* This one is recorded only with KPROF_LEVEL=2 or more. */
	KPROF_RANGE_SCOPE("match_patterns", KPROF_CATEGORY_GRAPH, 2);
	work_for(milliseconds);
}

static void emit(void)
{
	kprof_range_begin("emit", KPROF_CATEGORY_CODEGEN, 1);
	work_for(40);
	kprof_metric_add("instructions", 1200);

	/* As if another program had done this, and told us how long it took. */
	uint64_t start_ns = kprof_clock_ns();
	work_for(60);
	struct kprof_range assembly = {
		.size = sizeof(assembly),
		.name = "assemble",
		.category = kprof_category_add("assembler"),
		.duration_ns = kprof_clock_ns() - start_ns,
	};
	kprof_range_record(&assembly);
	kprof_range_end();
}

int main(void)
{
	KPROF_RANGE_SCOPE("build", KPROF_CATEGORY_COMPILE, 0);
	work_for(40);
	for (int function = 0; function < 2; function++) {
		fuse("fuse_elementwise", 60);
		fuse("fuse_reduce", 20);
		emit();
	}
	return 0;
}
