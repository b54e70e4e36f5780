/*
 * The jobs pass through a ring of slots, and three counts say how far they have come:
 *
 *     finished <= started <= prepared <= finished + slot_count
 *
 * The calling thread finishes the oldest job if it is done, else prepares one if there is room, and
 * else does one itself. So it waits only for a job that a helper has begun, and needs no helper.
 */
#include "daemon/query/scan/helpers.h"

#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

/* This gives a helper a ninth of the writer's weight, so that all of them weigh less than it. */
#define NICE_STEP 10

struct ring {
	const struct job_series *series;
	/* The lock guards all that follows. */
	pthread_mutex_t lock;
	pthread_cond_t has_job;
	pthread_cond_t has_result;
	size_t finished;
	size_t started;
	size_t prepared;
	bool done[HELPERS_MAX_SLOTS];
	bool closed;
};

static atomic_uint running_helpers;

/* Helpers would use up a container's quota early in each period, and the writer would then stop. */
static unsigned cpus_of_quota(void)
{
	char line[64] = "";
	FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
	if (file && !fgets(line, sizeof(line), file))
		line[0] = '\0';
	if (file)
		fclose(file);
	char *rest;
	unsigned long quota_us = strtoul(line, &rest, 10);
	unsigned long period_us = strtoul(rest, NULL, 10);
	return period_us ? (unsigned)MIN(quota_us / period_us, CPU_SETSIZE) : CPU_SETSIZE;
}

unsigned helpers_limit(void)
{
	cpu_set_t allowed;
	/* The call fails only on a machine that has more CPUs than the set has room for. */
	unsigned cpus = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
				? (unsigned)CPU_COUNT(&allowed)
				: CPU_SETSIZE;
	unsigned quota = cpus_of_quota();
	cpus = MIN(cpus, quota);
	return cpus ? MIN(cpus - 1, HELPERS_MAX) : 0;
}

/* The caller holds the lock, which is given up during the work. */
static void do_next_job(struct ring *ring)
{
	size_t slot = ring->started++ % ring->series->slot_count;
	pthread_mutex_unlock(&ring->lock);
	ring->series->work(ring->series->context, slot);
	pthread_mutex_lock(&ring->lock);
	ring->done[slot] = true;
}

static void *help(void *context)
{
	struct ring *ring = context;
	/* On Linux, these two calls concern only the calling thread. */
	if (setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICE_STEP) < 0)
		return NULL;
	pthread_mutex_lock(&ring->lock);
	while (!ring->closed) {
		if (ring->started == ring->prepared) {
			pthread_cond_wait(&ring->has_job, &ring->lock);
			continue;
		}
		do_next_job(ring);
		pthread_cond_signal(&ring->has_result);
	}
	pthread_mutex_unlock(&ring->lock);
	return NULL;
}

static int call_unlocked(struct ring *ring, int (*function)(void *context, size_t slot), size_t job)
{
	pthread_mutex_unlock(&ring->lock);
	int rc = function(ring->series->context, job % ring->series->slot_count);
	pthread_mutex_lock(&ring->lock);
	return rc;
}

static int lead(struct ring *ring)
{
	bool more = true;
	int rc = 0;
	pthread_mutex_lock(&ring->lock);
	while (rc >= 0 && (more || ring->finished < ring->prepared)) {
		bool *oldest_is_done = &ring->done[ring->finished % ring->series->slot_count];
		if (*oldest_is_done) {
			*oldest_is_done = false;
			rc = call_unlocked(ring, ring->series->finish, ring->finished++);
		} else if (more && ring->prepared < ring->finished + ring->series->slot_count) {
			rc = call_unlocked(ring, ring->series->prepare, ring->prepared);
			more = rc > 0;
			ring->prepared += more;
			pthread_cond_signal(&ring->has_job);
		} else if (ring->started < ring->prepared) {
			do_next_job(ring);
		} else {
			pthread_cond_wait(&ring->has_result, &ring->lock);
		}
	}
	ring->closed = true;
	pthread_cond_broadcast(&ring->has_job);
	pthread_mutex_unlock(&ring->lock);
	return MIN(rc, 0);
}

static unsigned reserve_helpers(unsigned wanted, unsigned limit)
{
	unsigned running = running_helpers;
	unsigned count;
	do
		count = running < limit ? MIN(wanted, limit - running) : 0;
	while (!atomic_compare_exchange_weak(&running_helpers, &running, running + count));
	return count;
}

int helpers_run(const struct job_series *series, unsigned limit)
{
	assert(series->slot_count >= 1 && series->slot_count <= HELPERS_MAX_SLOTS);
	unsigned reserved = reserve_helpers((unsigned)series->slot_count - 1, limit);
	struct ring ring = {
		.series = series,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.has_job = PTHREAD_COND_INITIALIZER,
		.has_result = PTHREAD_COND_INITIALIZER,
	};
	pthread_t threads[HELPERS_MAX];
	unsigned count = 0;
	while (count < reserved && pthread_create(&threads[count], NULL, help, &ring) == 0)
		count++;
	int rc = lead(&ring);
	while (count)
		pthread_join(threads[--count], NULL);
	running_helpers -= reserved;
	return rc;
}
