/* Ways of recording. A thread's kernels last 1, 2, 3... ns, so a total shows that each came once.
 */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/programs/client/client.h"

#define MAX_THREADS 16
#define FLUSH_MS 100000

static atomic_ulong kept, kept_ns, full, invalid, over_limit;

static void submit(const struct kprof_kernel *kernel)
{
	errno = EDOM;
	int rc = kprof_kernel_record(kernel);
	EXPECT(errno == EDOM);
	kept += rc == 0;
	kept_ns += rc == 0 ? kernel->end_ns - kernel->start_ns : 0;
	full += rc == -ENOBUFS;
	invalid += rc == -ERANGE;
	over_limit += rc == -E2BIG;
}

static struct kprof_kernel kernel_now(const char *name, uint64_t duration_ns)
{
	uint64_t now_ns = kprof_clock_ns();
	return (struct kprof_kernel){.size = sizeof(struct kprof_kernel),
				     .name = name,
				     .start_ns = now_ns,
				     .end_ns = now_ns + duration_ns};
}

void workload_kernel(const char *name, uint64_t duration_ns)
{
	struct kprof_kernel kernel = kernel_now(name, duration_ns);
	submit(&kernel);
}

void workload_tally(char **words)
{
	(void)words;
	printf("{\"kept\": %lu, \"kept_ns\": %lu, \"full\": %lu, \"invalid\": %lu, \"limit\": "
	       "%lu}\n",
	       kept, kept_ns, full, invalid, over_limit);
}

/* record NAME COUNT */
void workload_record(char **words)
{
	for (uint64_t i = 1, count = client_number(words[1]); i <= count; i++)
		workload_kernel(words[0], i);
}

/*
 * minutes FROM TO COUNT: that many kernels in each of those minutes since the Unix epoch, evenly
 * spread. A flush every ten minutes lets the library keep pace, as it would in real time.
 */
void workload_minutes(char **words)
{
	const uint64_t minute_ns = UINT64_C(60000000000);
	uint64_t to = client_number(words[1]);
	uint64_t count = client_number(words[2]);
	for (uint64_t minute = client_number(words[0]); minute < to; minute++) {
		for (uint64_t i = 0; i < count; i++) {
			uint64_t start_ns = minute * minute_ns + i * minute_ns / count;
			submit(&(struct kprof_kernel){sizeof(struct kprof_kernel), 0, "paced",
						      start_ns,
						      .end_ns = start_ns + minute_ns / count / 2});
		}
		if (minute % 10 == 0)
			kprof_flush(FLUSH_MS);
	}
}

void workload_in_threads(unsigned count, void *(*run)(void *index))
{
	pthread_t threads[MAX_THREADS];
	unsigned indexes[MAX_THREADS];
	EXPECT(count <= MAX_THREADS);
	for (unsigned i = 0; i < count; i++) {
		indexes[i] = i;
		EXPECT(pthread_create(&threads[i], NULL, run, &indexes[i]) == 0);
	}
	for (unsigned i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

static char *count_per_thread;

static void *record_as_thread(void *index)
{
	char name[32];
	snprintf(name, sizeof(name), "thread%u", *(unsigned *)index);
	workload_record((char *[]){name, count_per_thread});
	return NULL;
}

/* threads THREADS COUNT */
void workload_threads(char **words)
{
	count_per_thread = words[1];
	workload_in_threads((unsigned)client_number(words[0]), record_as_thread);
}

static pthread_key_t last_words;

static void record_last_words(void *name)
{
	workload_kernel(name, 1);
}

static void *record_briefly(void *index)
{
	pthread_setspecific(last_words, "dying");
	workload_kernel("brief", 1);
	return index;
}

/* churn ROUNDS: four threads a round, which also record after the library has seen them end. */
void workload_churn(char **words)
{
	EXPECT(pthread_key_create(&last_words, record_last_words) == 0);
	for (uint64_t left = client_number(words[0]); left > 0; left--)
		workload_in_threads(4, record_briefly);
	pthread_key_delete(last_words);
}

/* distinct names|shapes FROM TO: all through one buffer for the name. */
void workload_distinct(char **words)
{
	bool names = strcmp(words[0], "names") == 0;
	char name[32];
	for (uint64_t i = client_number(words[1]), to = client_number(words[2]); i < to; i++) {
		snprintf(name, sizeof(name), "kernel%lu", names ? i : 0);
		struct kprof_kernel kernel = kernel_now(name, i);
		kernel.grid[0] = names ? 1 : (uint32_t)i + 1;
		submit(&kernel);
		if ((i + 1) % 50000 == 0)
			EXPECT(kprof_flush(FLUSH_MS) == 0);
	}
}

/* long_name BYTES LAST_LETTER */
void workload_long_name(char **words)
{
	size_t length = client_number(words[0]);
	char *name = calloc(1, length + 1);
	EXPECT(name);
	memset(name, 'n', length);
	name[length - 1] = *words[1];
	workload_kernel(name, 1);
	free(name);
}

/* Two invalid records, and one over a limit. */
void workload_bad(char **words)
{
	(void)words;
	struct kprof_kernel kernel = kernel_now("bad", 1);
	kernel.device = 1024;
	submit(&kernel);
	kernel.device = 0;
	kernel.end_ns = kernel.start_ns - 1;
	submit(&kernel);
	kernel.start_ns = 0;
	submit(&kernel);
}

/* A kernel with every field, one with none, a copy, a memset, and their device. */
void workload_sample(char **words)
{
	(void)words;
	const uint64_t start_ns = UINT64_C(1700000000000000001);
	struct kprof_kernel kernel = {
		.size = sizeof(kernel),
		.known = KPROF_KNOWN_STREAM,
		.name = "_Z5saxpyifPf",
		.start_ns = start_ns,
		.end_ns = start_ns + 4100,
		.correlation = 77,
		.graph = 5,
		.device = 2,
		.grid = {64, 2},
		.block = {256},
		.registers = 40,
		.static_shared_bytes = 1000,
		.dynamic_shared_bytes = 24,
	};
	submit(&kernel);
	submit(&(struct kprof_kernel){sizeof(kernel), 0, "bare", start_ns + 1,
				      .end_ns = start_ns + 1});

	struct kprof_transfer transfer = {
		.size = sizeof(transfer),
		.start_ns = start_ns + 2,
		.end_ns = start_ns + 12,
		.stream = 7,
		.bytes = UINT64_C(1) << 33,
		.from = KPROF_MEMORY_PAGEABLE,
		.to = KPROF_MEMORY_DEVICE,
	};
	EXPECT(kprof_copy_record(&transfer) == 0);
	EXPECT(kprof_fill_record(&transfer) == 0);

	struct kprof_device device = {
		sizeof(device),     2,
		"Abacus",           "GPU-01234567-89ab-cdef-0123-456789abcdef",
		.compute_major = 8, .multiprocessors = 108};
	EXPECT(kprof_device_describe(&device) == 0);
}

static pthread_t background;
static atomic_bool stopping;

static void *record_steadily(void *pause_word)
{
	useconds_t pause_us = (useconds_t)client_number(pause_word);
	for (uint64_t i = 0; !stopping; i++) {
		workload_kernel("steady", 1 + i % 1000);
		if (pause_us)
			usleep(pause_us);
	}
	return NULL;
}

/* background PAUSE_US: a thread that records until `join`. */
void workload_background(char **words)
{
	EXPECT(pthread_create(&background, NULL, record_steadily, words[0]) == 0);
}

void workload_join(char **words)
{
	(void)words;
	stopping = true;
	pthread_join(background, NULL);
}
