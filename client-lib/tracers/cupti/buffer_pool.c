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

struct loan {
	uint8_t *buffer;
	uint64_t serial;
	uint64_t lent_ns;
};

/* The list is kept outside the buffers, which another profiler may free. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct loan *loans;
static size_t loan_count;
static size_t loan_capacity;
static uint64_t total_lent;
static uint8_t *spares[MAX_SPARES];
static size_t spare_count;
static size_t buffer_bytes;

void loans_init(bool small)
{
	buffer_bytes = (size_t)settings_number(TUNING_BUFFER_VARIABLE, TUNING_MIN_BUFFER_KIB,
					       TUNING_MAX_BUFFER_KIB,
					       small ? TUNING_MIN_BUFFER_KIB : BUFFER_KIB)
		       << 10;
}

static uint8_t *try_to_lend(size_t bytes)
{
	pthread_mutex_lock(&lock);
	uint8_t *buffer = NULL;
	if (ARRAY_RESERVE(loans, loan_capacity, loan_count + 1) == 0)
		buffer = spare_count && bytes == buffer_bytes ? spares[--spare_count]
							      : malloc(bytes);
	if (buffer)
		loans[loan_count++] = (struct loan){buffer, total_lent++, clock_wall_ns()};
	pthread_mutex_unlock(&lock);
	return buffer;
}

uint8_t *loans_lend(size_t *bytes)
{
	/* CUPTI before 12.9 crashes if it gets none, so a short wait is the lesser harm. */
	const struct timespec pause = {.tv_nsec = MILLISECOND_NS};
	for (int tries = 0; tries < MAX_TRIES; tries++) {
		*bytes = tries % 2 ? LAST_RESORT_BYTES : buffer_bytes;
		uint8_t *buffer = try_to_lend(*bytes);
		if (buffer)
			return buffer;
		if (tries % 2)
			nanosleep(&pause, NULL);
	}
	*bytes = 0;
	return NULL;
}

static struct loan *find(const uint8_t *buffer)
{
	for (size_t i = 0; i < loan_count; i++)
		if (loans[i].buffer == buffer)
			return &loans[i];
	return NULL;
}

uint64_t loans_lent_ns(const uint8_t *buffer)
{
	pthread_mutex_lock(&lock);
	const struct loan *loan = find(buffer);
	uint64_t lent_ns = loan ? loan->lent_ns : 0;
	pthread_mutex_unlock(&lock);
	return lent_ns;
}

void loans_settle(uint8_t *buffer, size_t bytes)
{
	pthread_mutex_lock(&lock);
	struct loan *loan = find(buffer);
	if (loan)
		*loan = loans[--loan_count];
	bool kept = bytes == buffer_bytes && spare_count < MAX_SPARES;
	if (kept)
		spares[spare_count++] = buffer;
	pthread_mutex_unlock(&lock);
	if (!kept)
		free(buffer);
}

uint64_t loans_total(void)
{
	pthread_mutex_lock(&lock);
	uint64_t total = total_lent;
	pthread_mutex_unlock(&lock);
	return total;
}

uint64_t loans_oldest_ns(uint64_t total)
{
	uint64_t oldest_ns = 0;
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < loan_count; i++)
		if (loans[i].serial < total && (!oldest_ns || loans[i].lent_ns < oldest_ns))
			oldest_ns = loans[i].lent_ns;
	pthread_mutex_unlock(&lock);
	return oldest_ns;
}
