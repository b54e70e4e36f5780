/* Allocates the buffers that CUPTI fills, and remembers which of them it still has. */
#include "client-lib/tracers/cupti/buffer_pool.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "client-lib/process/settings.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"

/* Small, since one unfinished record holds back all the others in its buffer. */
#define BUFFER_KIB 128
#define LAST_RESORT_BYTES (4U << 10)
/* Kept for the next request, which comes on the program's thread and should touch no new page. */
#define MAX_SPARES 4
#define MAX_TRIES 100

struct acquired_buffer {
	uint8_t *buffer;
	uint64_t serial;
	uint64_t acquired_ns;
};

/* The list is kept outside the buffers, which another profiler may free. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct acquired_buffer *acquired;
static size_t acquired_count;
static size_t acquired_capacity;
static uint64_t total_acquired;
static uint8_t *spares[MAX_SPARES];
static size_t spare_count;
static size_t buffer_bytes;

void buffer_pool_init(bool small)
{
	buffer_bytes = (size_t)settings_number(TUNING_BUFFER_VARIABLE, TUNING_MIN_BUFFER_KIB,
					       TUNING_MAX_BUFFER_KIB,
					       small ? TUNING_MIN_BUFFER_KIB : BUFFER_KIB)
		       << 10;
}

static uint8_t *try_to_acquire(size_t bytes)
{
	pthread_mutex_lock(&lock);
	uint8_t *buffer = NULL;
	if (ARRAY_RESERVE(acquired, acquired_capacity, acquired_count + 1) == 0)
		buffer = spare_count && bytes == buffer_bytes ? spares[--spare_count]
							      : malloc(bytes);
	if (buffer)
		acquired[acquired_count++] =
			(struct acquired_buffer){buffer, total_acquired++, clock_wall_ns()};
	pthread_mutex_unlock(&lock);
	return buffer;
}

uint8_t *buffer_pool_acquire(size_t *bytes)
{
	/* CUPTI before 12.9 crashes if it gets none, so a short wait is the lesser harm. */
	const struct timespec pause = {.tv_nsec = MILLISECOND_NS};
	for (int tries = 0; tries < MAX_TRIES; tries++) {
		*bytes = tries % 2 ? LAST_RESORT_BYTES : buffer_bytes;
		uint8_t *buffer = try_to_acquire(*bytes);
		if (buffer)
			return buffer;
		if (tries % 2)
			nanosleep(&pause, NULL);
	}
	*bytes = 0;
	return NULL;
}

static struct acquired_buffer *find(const uint8_t *buffer)
{
	for (size_t i = 0; i < acquired_count; i++)
		if (acquired[i].buffer == buffer)
			return &acquired[i];
	return NULL;
}

uint64_t buffer_pool_acquired_ns(const uint8_t *buffer)
{
	pthread_mutex_lock(&lock);
	const struct acquired_buffer *entry = find(buffer);
	uint64_t acquired_ns = entry ? entry->acquired_ns : 0;
	pthread_mutex_unlock(&lock);
	return acquired_ns;
}

void buffer_pool_release(uint8_t *buffer, size_t bytes)
{
	pthread_mutex_lock(&lock);
	struct acquired_buffer *entry = find(buffer);
	if (entry)
		*entry = acquired[--acquired_count];
	bool kept = bytes == buffer_bytes && spare_count < MAX_SPARES;
	if (kept)
		spares[spare_count++] = buffer;
	pthread_mutex_unlock(&lock);
	if (!kept)
		free(buffer);
}

uint64_t buffer_pool_total(void)
{
	pthread_mutex_lock(&lock);
	uint64_t total = total_acquired;
	pthread_mutex_unlock(&lock);
	return total;
}

uint64_t buffer_pool_oldest_ns(uint64_t total)
{
	uint64_t oldest_ns = 0;
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < acquired_count; i++)
		if (acquired[i].serial < total &&
		    (!oldest_ns || acquired[i].acquired_ns < oldest_ns))
			oldest_ns = acquired[i].acquired_ns;
	pthread_mutex_unlock(&lock);
	return oldest_ns;
}
