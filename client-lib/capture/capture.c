/* Decides which records belong to the open span, and measures the CPU use during it. */
#include "client-lib/capture/capture.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client-lib/base/wall_offset.h"
#include "client-lib/capture/result.h"
#include "client-lib/process/process.h"
#include "proto/util/clock.h"

/*
 * This many fields of the first line of /proc/stat are read. Later ones count the same time again.
 */
#define TICK_FIELDS 8
#define TICKS_IDLE 3
#define TICKS_WAITING 4
/* Where the clocks are emulated, as in some sandboxes, their offset may drift by less. */
#define NOTABLE_STEP_NS ((int64_t)MILLISECOND_NS)

struct system_ticks {
	uint64_t busy;
	uint64_t all;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* It is set under `lock`, and is NULL while no span is open. */
static struct kprof_result *_Atomic open_result;
/* A GPU record came during the span, but started outside it. For ranges that is normal. */
static bool missed_gpu_record;

/* These are read at the span's start. */
static struct system_ticks first_ticks;
static uint64_t first_cpu_ns;
static uint64_t first_steady_ns;

/* The wall clock's offset at the span's start. The summary's times are steady times plus this. */
static uint64_t first_offset_ns;

bool capture_is_open(void)
{
	return atomic_load_explicit(&open_result, memory_order_relaxed) != NULL;
}

/* Takes `lock` and returns the result. If no span is open, it returns NULL without the lock. */
static struct kprof_result *lock_result(void)
{
	if (!capture_is_open())
		return NULL;
	pthread_mutex_lock(&lock);
	struct kprof_result *result = open_result;
	if (!result)
		pthread_mutex_unlock(&lock);
	return result;
}

static bool is_within(const struct kprof_summary *span, uint64_t time_ns)
{
	return time_ns >= span->start_ns && time_ns < span->end_ns;
}

static bool starts_within(const struct kprof_summary *span, uint64_t start_ns, uint64_t began_ns)
{
	if (began_ns)
		return is_within(span, began_ns + first_offset_ns);
	if (is_within(span, start_ns))
		return true;
	/* It may have been timed after a step of the wall clock. */
	uint64_t moved_ns = start_ns - (wall_offset_refresh() - first_offset_ns);
	return moved_ns <= LIMIT_TIME_NS && is_within(span, moved_ns);
}

void capture_add(const struct record *record)
{
	capture_add_timed(record, 0);
}

void capture_add_timed(const struct record *record, uint64_t began_ns)
{
	struct kprof_result *result = lock_result();
	if (!result)
		return;
	int program_errno = errno;
	const struct kprof_summary *span = result_summary(result);
	int rc = record_check(record);
	if (rc < 0)
		result_count_loss(result, record_loss_cause(rc), 1);
	else if (starts_within(span, record->values.start_ns, began_ns))
		result_add(result, record);
	else
		missed_gpu_record |= !kind_is_on_host(record->kind);
	errno = program_errno;
	pthread_mutex_unlock(&lock);
}

void capture_count_loss(Kprof__LossCause cause, uint64_t count)
{
	struct kprof_result *result = lock_result();
	if (!result)
		return;
	result_count_loss(result, cause, count);
	pthread_mutex_unlock(&lock);
}

void capture_warn(const char *warning)
{
	struct kprof_result *result = lock_result();
	if (!result)
		return;
	if (!result_summary(result)->warning)
		result_summary(result)->warning = warning;
	pthread_mutex_unlock(&lock);
}

/* Returns zeros if the ticks cannot be read. */
static struct system_ticks read_ticks(void)
{
	struct system_ticks ticks = {0};
	char line[256];
	FILE *file = fopen("/proc/stat", "rce");
	char *next = file && fgets(line, sizeof(line), file) ? strchr(line, ' ') : NULL;
	for (int field = 0; next && field < TICK_FIELDS; field++) {
		uint64_t count = strtoull(next, &next, 10);
		ticks.all += count;
		ticks.busy += field == TICKS_IDLE || field == TICKS_WAITING ? 0 : count;
	}
	if (file)
		fclose(file);
	return ticks;
}

static double busy_fraction(struct system_ticks from, struct system_ticks to)
{
	if (!from.all || to.all <= from.all || to.busy < from.busy)
		return NAN;
	double fraction = (double)(to.busy - from.busy) / (double)(to.all - from.all);
	return fraction < 1 ? fraction : 1;
}

void capture_open(struct kprof_result *result)
{
	process_start();
	first_ticks = read_ticks();
	first_steady_ns = clock_steady_ns();
	first_cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
	struct kprof_summary *summary = result_summary(result);
	summary->version = kprof_version();
	summary->end_ns = UINT64_MAX;
	/* Whoever has read the clock since this moment waits for the lock, and is taken. */
	pthread_mutex_lock(&lock);
	open_result = result;
	missed_gpu_record = false;
	first_offset_ns = wall_offset_refresh();
	summary->start_ns = clock_steady_ns() + first_offset_ns;
	pthread_mutex_unlock(&lock);
	summary->span = process_open_span(summary->start_ns);
}

void capture_end(void)
{
	struct kprof_summary *summary = result_summary(open_result);
	pthread_mutex_lock(&lock);
	summary->end_ns = clock_steady_ns() + first_offset_ns + 1;
	pthread_mutex_unlock(&lock);
	uint64_t cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - first_cpu_ns;
	summary->process_cpu = (double)cpu_ns / (double)(clock_steady_ns() - first_steady_ns + 1);
	summary->system_cpu = busy_fraction(first_ticks, read_ticks());
}

struct kprof_result *capture_close(void)
{
	pthread_mutex_lock(&lock);
	struct kprof_result *result = atomic_exchange(&open_result, NULL);
	struct kprof_summary *summary = result_summary(result);
	int64_t step_ns = (int64_t)(wall_offset_refresh() - first_offset_ns);
	if (llabs(step_ns) >= NOTABLE_STEP_NS && !summary->warning)
		summary->warning =
			"the system's clock was set during the span, so records that came "
			"with their own times may be missing or have wrong durations";
	if (missed_gpu_record && !summary->warning)
		summary->warning =
			"kernels or copies were left out, since they start outside the span: they "
			"are another thread's, or their clock is not that of kprof_clock_ns";
	pthread_mutex_unlock(&lock);
	/* The store selects by wall time, so its span has to reach past a step forwards. */
	process_close_span(summary->end_ns + (step_ns > 0 ? (uint64_t)step_ns : 0));
	result_finish(result);
	return result;
}

void capture_after_fork(void)
{
	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	open_result = NULL;
}
