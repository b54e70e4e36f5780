/* Supplies CUPTI's buffers and takes them back, for kprof and for another profiler. */
#include "client-lib/tracers/cupti/callbacks.h"

#include <errno.h>
#include <pthread.h>

#include "client-lib/capture/capture.h"
#include "client-lib/tracers/cupti/activity.h"
#include "client-lib/tracers/cupti/buffer_pool.h"
#include "client-lib/tracers/cupti/control.h"
#include "client-lib/tracers/cupti/guest.h"
#include "client-lib/tracers/cupti/state.h"

/* Single records lack their timestamps for other reasons too. So many in a row do not. */
#define MAX_UNTIMED_RUN 1000

/* Buffers come back in any order, so they are placed by the time at which CUPTI got them. */
static pthread_mutex_t run_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
	/* The latest buffer that had a record with timestamps. */
	uint64_t timed_ns;
	/* How many records with none have followed, and the first and last buffer with one. */
	uint64_t count;
	uint64_t since_ns;
	uint64_t until_ns;
} untimed_run;

void CUPTIAPI callbacks_request(uint8_t **buffer, size_t *bytes, size_t *max_records)
{
	if (guest_wants_buffers(control.kernels_stay_on) &&
	    guest_request_buffer(buffer, bytes, max_records))
		return;
	int program_errno = errno;
	state_note_activity();
	*buffer = buffer_pool_acquire(bytes);
	*max_records = 0;
	errno = program_errno;
}

/* A forced flush also gives records with no timestamps: those of work that is still queued. */
static void follow_untimed_run(const struct activity_buffer *read, uint64_t acquired_ns)
{
	pthread_mutex_lock(&run_lock);
	if (read->has_timed && acquired_ns > untimed_run.timed_ns) {
		untimed_run.timed_ns = acquired_ns;
		if (acquired_ns >= untimed_run.since_ns)
			untimed_run.count = 0;
	}
	if (read->untimed_at_end && !control.forcing && acquired_ns >= untimed_run.timed_ns) {
		if (!untimed_run.count || acquired_ns < untimed_run.since_ns)
			untimed_run.since_ns = acquired_ns;
		if (acquired_ns > untimed_run.until_ns)
			untimed_run.until_ns = acquired_ns;
		untimed_run.count += read->untimed_at_end;
	}
	pthread_mutex_unlock(&run_lock);
}

/* A buffer that has not come back yet may have records with timestamps in the middle of the run. */
static void judge_untimed_run(void)
{
	pthread_mutex_lock(&run_lock);
	uint64_t oldest_ns = buffer_pool_oldest_ns(UINT64_MAX);
	if (untimed_run.count >= MAX_UNTIMED_RUN &&
	    (!oldest_ns || oldest_ns > untimed_run.until_ns))
		control_stop_for_untimed_records(untimed_run.since_ns);
	pthread_mutex_unlock(&run_lock);
}

/* Returns false if the records cannot be read, since the tracer has stopped or does so now. */
static bool read_records(uint8_t *buffer, size_t valid_bytes, uint64_t acquired_ns)
{
	struct activity_buffer read = {.profiled = control.profiled};
	if (!control_check_clock(&read.timebase))
		return false;
	state_note_activity();
	if (!valid_bytes)
		return true;
	control.heard_in_span = true;
	if (acquired_ns < control.unwanted_until_ns) {
		read.unwanted_from_ns = control.unwanted_from_ns;
		read.unwanted_until_ns = control.unwanted_until_ns;
	}
	if (activity_read(&control.cupti, buffer, valid_bytes, &read) < 0) {
		state_note_hidden(acquired_ns);
		if (read.profiled)
			capture_warn(state_hidden_reason);
	}
	follow_untimed_run(&read, acquired_ns);
	return true;
}

void CUPTIAPI callbacks_complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t bytes,
				 size_t valid_bytes)
{
	uint64_t acquired_ns = buffer_pool_acquired_ns(buffer);
	if (!acquired_ns &&
	    (guest_complete_buffer(context, stream, buffer, bytes, valid_bytes) || !buffer))
		return;
	int program_errno = errno;
	if (acquired_ns) {
		if (!control.discarding && !read_records(buffer, valid_bytes, acquired_ns))
			state_note_unread(acquired_ns);
		buffer_pool_release(buffer, bytes);
	} else {
		state_stop("another profiler is using CUPTI: one of its buffers came to kprof");
	}
	judge_untimed_run();
	errno = program_errno;
}
