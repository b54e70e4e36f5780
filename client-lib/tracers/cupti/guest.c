/* Follows another profiler's use of CUPTI, to tell whose records are whose and when it is done. */
#include "client-lib/tracers/cupti/guest.h"

#include <pthread.h>
#include <string.h>

#include "proto/util/clock.h"

/* A profiler's calls come in bursts, and kprof must not come back in the middle of one. */
#define QUIET_NS SECOND_NS
/* CUPTI 13 has some 60 kinds. */
#define MAX_KINDS 256

/* It is never held across a call to CUPTI or to the guest. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
	unsigned calls_in_progress;
	uint64_t last_call_ns;
	size_t unread_drops;

	/* cuptiFinalize clears all of this. */
	struct {
		CUpti_BuffersCallbackRequestFunc request;
		CUpti_BuffersCallbackCompleteFunc complete;
		struct kind_use {
			bool everywhere;
			unsigned contexts;
		} kinds[MAX_KINDS];
		/* The guest has had a kind on, and has not flushed since it switched them off. */
		bool will_flush;
		unsigned buffers;

		/* It came first, and may have kinds on that no hook has seen. */
		bool unseen;
		bool has_own_clock;
		bool has_disabled;
	} use;
} guest;

static __thread bool in_callback;

void guest_came_first(bool has_own_clock)
{
	pthread_mutex_lock(&lock);
	guest.use.unseen = true;
	guest.use.has_own_clock = has_own_clock;
	pthread_mutex_unlock(&lock);
}

static bool has_kinds(void)
{
	bool any = guest.use.unseen;
	for (size_t kind = 0; kind < MAX_KINDS; kind++)
		any |= guest.use.kinds[kind].everywhere || guest.use.kinds[kind].contexts;
	return any;
}

static void note_kind(const struct guest_call *call, bool on)
{
	if ((size_t)call->kind >= MAX_KINDS)
		return;
	struct kind_use *use = &guest.use.kinds[call->kind];
	if (!call->context)
		*use = (struct kind_use){.everywhere = on};
	else if (on)
		use->contexts++;
	else if (use->contexts)
		use->contexts--;
}

void guest_enter(void)
{
	pthread_mutex_lock(&lock);
	guest.calls_in_progress++;
	pthread_mutex_unlock(&lock);
}

/* What leads to records is noted beforehand, since CUPTI may ask for a buffer within the call. */
void guest_before_call(const struct guest_call *call)
{
	pthread_mutex_lock(&lock);
	if (call->action == GUEST_REGISTERS && call->request && call->complete) {
		guest.use.request = call->request;
		guest.use.complete = call->complete;
	} else if (call->action == GUEST_ENABLES) {
		note_kind(call, true);
		guest.use.will_flush = true;
	}
	pthread_mutex_unlock(&lock);
}

/*
 * Coming back replaces CUPTI's callbacks. That is safe for a guest that came first only if its own
 * are known by now, or if it is Kineto, which has a clock and registers them for each profile.
 */
static void note_flush(void)
{
	if (guest.use.has_disabled && (guest.use.request || guest.use.has_own_clock))
		guest.use.unseen = false;
	guest.use.will_flush = has_kinds();
}

static void note_success(const struct guest_call *call)
{
	if (call->action == GUEST_DISABLES) {
		note_kind(call, false);
		guest.use.has_disabled = true;
	} else if (call->action == GUEST_FLUSHES) {
		note_flush();
	} else if (call->action == GUEST_COUNTS_DROPS) {
		*call->dropped += guest.unread_drops;
		guest.unread_drops = 0;
	} else if (call->action == GUEST_FINALIZES) {
		memset(&guest.use, 0, sizeof(guest.use));
	}
}

void guest_after_call(const struct guest_call *call, CUptiResult result)
{
	pthread_mutex_lock(&lock);
	if (result == CUPTI_SUCCESS)
		note_success(call);
	else if (call->action == GUEST_ENABLES)
		note_kind(call, false);
	guest.calls_in_progress--;
	guest.last_call_ns = clock_steady_ns();
	pthread_mutex_unlock(&lock);
}

bool guest_wants_buffers(bool kernels_stay_on)
{
	pthread_mutex_lock(&lock);
	bool wanted =
		guest.use.request && (has_kinds() || (guest.use.will_flush && !kernels_stay_on));
	pthread_mutex_unlock(&lock);
	return wanted;
}

bool guest_request_buffer(uint8_t **buffer, size_t *bytes, size_t *max_records)
{
	pthread_mutex_lock(&lock);
	CUpti_BuffersCallbackRequestFunc request = guest.use.request;
	pthread_mutex_unlock(&lock);
	if (!request)
		return false;
	bool nested = in_callback;
	in_callback = true;
	request(buffer, bytes, max_records);
	in_callback = nested;

	pthread_mutex_lock(&lock);
	guest.use.buffers += *buffer != NULL;
	pthread_mutex_unlock(&lock);
	return true;
}

bool guest_complete_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t bytes,
			   size_t valid_bytes)
{
	pthread_mutex_lock(&lock);
	CUpti_BuffersCallbackCompleteFunc complete = guest.use.complete;
	pthread_mutex_unlock(&lock);
	if (!complete)
		return false;
	bool nested = in_callback;
	in_callback = true;
	complete(context, stream, buffer, bytes, valid_bytes);
	in_callback = nested;

	pthread_mutex_lock(&lock);
	/* A guest that came first has buffers that were never counted. */
	guest.use.buffers -= buffer && guest.use.buffers;
	pthread_mutex_unlock(&lock);
	return true;
}

bool guest_is_in_callback(void)
{
	return in_callback;
}

/* Kineto flushes only if it has a buffer out, so with none out there is nothing to wait for. */
bool guest_is_done(void)
{
	pthread_mutex_lock(&lock);
	bool done = !guest.calls_in_progress && !has_kinds() &&
		    !(guest.use.will_flush && guest.use.buffers) &&
		    clock_steady_ns() >= guest.last_call_ns + QUIET_NS;
	pthread_mutex_unlock(&lock);
	return done;
}

bool guest_has_buffers(void)
{
	pthread_mutex_lock(&lock);
	bool any = guest.use.buffers > 0;
	pthread_mutex_unlock(&lock);
	return any;
}

void guest_left(size_t unread_drops)
{
	pthread_mutex_lock(&lock);
	guest.use.will_flush = false;
	guest.unread_drops += unread_drops;
	pthread_mutex_unlock(&lock);
}
