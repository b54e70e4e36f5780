/*
 * bench_ranges THREADS RANGES NAMES: each thread opens and closes that many ranges. Only the
 * calling threads' time counts.
 */
#include <pthread.h>
#include <stdatomic.h>

#include "client-lib/include/kprof.h"
#include "tests/bench/programs/bench.h"

#define MAX_THREADS 16
#define MAX_NAMES 1000
#define RANGES_AT_ONCE 50000

static char names[MAX_NAMES][32];
static uint64_t name_count;
static uint64_t range_count;
static atomic_uint_fast64_t cpu_ns;
/* So that the threads really record at the same time. */
static pthread_barrier_t together;

static void *work(void *unused)
{
	size_t name = 0;
	for (uint64_t left = range_count, count; left; left -= count) {
		count = left < RANGES_AT_ONCE ? left : RANGES_AT_ONCE;
		pthread_barrier_wait(&together);
		uint64_t before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
		for (uint64_t i = 0; i < count; i++) {
			kprof_range_begin(names[name], KPROF_CATEGORY_COMPUTE, 1);
			kprof_range_end();
			name = name + 1 == name_count ? 0 : name + 1;
		}
		cpu_ns += clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
		/* A refused record would be cheaper than a kept one. */
		kprof_flush(300000);
	}
	return unused;
}

int main(int argc, char **argv)
{
	expect(argc == 4, "run without THREADS RANGES NAMES");
	uint64_t thread_count = number_of(argv[1]);
	range_count = number_of(argv[2]);
	name_count = number_of(argv[3]);
	expect(thread_count <= MAX_THREADS && name_count <= MAX_NAMES, "have so many");
	for (unsigned i = 0; i < name_count; i++)
		snprintf(names[i], sizeof(names[i]), "decoder.layer%u.attention", i);

	pthread_t threads[MAX_THREADS];
	expect(pthread_barrier_init(&together, NULL, thread_count) == 0, "make a barrier");
	for (size_t i = 0; i < thread_count; i++)
		expect(pthread_create(&threads[i], NULL, work, NULL) == 0, "start a thread");
	for (size_t i = 0; i < thread_count; i++)
		pthread_join(threads[i], NULL);
	print_result(thread_count * range_count, 0, cpu_ns);
	return EXIT_SUCCESS;
}
