/* Makes the calls to CUPTI that change its state, for as long as it is kprof's to change. */
#include "client-lib/tracers/cupti/control.h"

#include <assert.h>
#include <pthread.h>
#include <stdio.h>

#include "client-lib/base/log.h"
#include "client-lib/capture/capture.h"
#include "client-lib/process/process.h"
#include "client-lib/process/switches.h"
#include "client-lib/tracers/cupti/activity.h"
#include "client-lib/tracers/cupti/buffer_pool.h"
#include "client-lib/tracers/cupti/callbacks.h"
#include "client-lib/tracers/cupti/driver/devices.h"
#include "client-lib/tracers/cupti/state.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"

/* How long CUPTI's worker may take over buffers that it had in hand before a forced flush. */
#define STRAGGLER_WAIT_MS 500
/* Each has 3.2 MB of device memory, and each context has its own. */
#define DEVICE_BUFFER_LIMIT 32
/* What cuptiGetVersion gives for 13.0.85, the first release that can switch kernels off safely. */
#define FIRST_SAFE_DISABLE_VERSION 130001
/*
 * After a takeover that no hook saw, kprof's kinds are still on. Switching them off would end the
 * other profiler's GPU trace, but after a CPU-only profile they fill Kineto's memory without end.
 * Few profiles last this long, and the memory of this long is bearable.
 */
#define UNSEEN_PROFILE_NS MINUTE_NS

static const CUpti_ActivityKind transfer_kinds[] = {
	CUPTI_ACTIVITY_KIND_MEMCPY,
	CUPTI_ACTIVITY_KIND_MEMCPY2,
	CUPTI_ACTIVITY_KIND_MEMSET,
};

/* The attributes that kprof depends on. The other profiler's values are put back for it. */
static struct attribute {
	CUpti_ActivityAttribute which;
	size_t bytes;
	size_t wanted;
	/* It begins as CUPTI's default. */
	size_t found;
} attributes[] = {
	{.which = CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT,
	 .bytes = sizeof(size_t),
	 .wanted = DEVICE_BUFFER_LIMIT,
	 .found = 250},
	/* kprof's buffers are not zeroed, whatever XLA has promised for its own. */
	{.which = CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, .bytes = sizeof(uint8_t)},
};
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a size_t also holds a one-byte value");

struct control control;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread bool locked;
/* CUPTI has kprof's callbacks and settings. */
static bool taken;
static bool kinds_on;
static bool devices_kind_on;
static CUpti_ActivityThreadIdType found_thread_id_type;
/* When a tracer that has stopped switches its kinds off, by the steady clock. 0 means never. */
static atomic_uint_fast64_t switch_off_at_ns;

void control_lock(void)
{
	pthread_mutex_lock(&lock);
	locked = true;
}

bool control_try_lock(uint64_t wait_ns)
{
	uint64_t until_ns = clock_wall_ns() + wait_ns;
	struct timespec until = {(time_t)(until_ns / SECOND_NS), (long)(until_ns % SECOND_NS)};
	if (pthread_mutex_timedlock(&lock, &until) != 0)
		return false;
	locked = true;
	return true;
}

void control_unlock(void)
{
	assert(locked);
	locked = false;
	pthread_mutex_unlock(&lock);
}

bool control_is_locked(void)
{
	return locked;
}

static const char *cause_of(CUptiResult result)
{
	if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
		return "another profiler is using CUPTI: ";
	if (result == CUPTI_ERROR_NOT_INITIALIZED || result == CUPTI_ERROR_UNKNOWN)
		return "there is no NVIDIA driver, or it is too old for this CUPTI: ";
	return "";
}

bool control_succeeded(CUptiResult result, const char *function)
{
	assert(locked);
	static char reason[LIMIT_TEXT_BYTES];
	if (result == CUPTI_SUCCESS || state_is_stopped())
		return result == CUPTI_SUCCESS;
	const char *name = NULL;
	control.cupti.cuptiGetResultString(result, &name);
	snprintf(reason, sizeof(reason), "%s%s gave error %d (%s)", cause_of(result), function,
		 result, name ? name : "unknown");
	state_stop(reason);
	return false;
}

#define TRY(function, ...) control_succeeded(control.cupti.function(__VA_ARGS__), #function)

bool control_check_clock(struct timebase *timebase)
{
	if (!state_is_stopped() && !timebase_read(&control.cupti, timebase)) {
		switch_off_at_ns = clock_steady_ns() + UNSEEN_PROFILE_NS;
		state_stop("another profiler took over CUPTI: it has set its own clock");
	}
	return !state_is_stopped();
}

void control_stop_for_untimed_records(uint64_t since_ns)
{
	control.discarding = true;
	switch_off_at_ns = clock_steady_ns();
	state_stop_since("CUPTI is out of device buffers, and its records have no timestamps. "
			 "Before CUPTI 13.3, tracing CUDA graphs leaks those buffers",
			 since_ns);
}

static void CUPTIAPI ignore_call(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id,
				 const void *details)
{
	(void)data;
	(void)domain;
	(void)id;
	(void)details;
}

CUptiResult control_try_subscription(void)
{
	assert(locked);
	CUpti_SubscriberHandle subscriber;
	CUptiResult result = control.cupti.cuptiSubscribe(&subscriber, ignore_call, NULL);
	return result == CUPTI_SUCCESS ? control.cupti.cuptiUnsubscribe(subscriber) : result;
}

static void switch_kind(CUpti_ActivityKind kind, bool on)
{
	if (!on)
		TRY(cuptiActivityDisable, kind);
	else if (!state_is_stopped())
		TRY(cuptiActivityEnable, kind);
}

static void switch_kernels(bool on)
{
	if (on || control.cupti.version >= FIRST_SAFE_DISABLE_VERSION) {
		switch_kind(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, on);
		if (control.unwanted_until_ns == UINT64_MAX)
			control.unwanted_until_ns = clock_wall_ns();
		control.kernels_stay_on = false;
	} else {
		control.kernels_stay_on = true;
	}
}

/* Before CUPTI 12.6 it is all of the driver's calls or none. */
static void switch_launch_calls(bool on)
{
	if (on && control.cupti.cuptiGetThreadIdType)
		control.cupti.cuptiGetThreadIdType(&found_thread_id_type);
	if (on)
		TRY(cuptiSetThreadIdType, CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
	if (!control.cupti.cuptiActivityEnableDriverApi)
		switch_kind(CUPTI_ACTIVITY_KIND_DRIVER, on);
	else
		for (const struct launch_call *call = activity_launch_calls; call->name; call++)
			TRY(cuptiActivityEnableDriverApi, call->id, on);
	if (!on)
		control.cupti.cuptiSetThreadIdType(found_thread_id_type);
}

static void switch_kinds(bool on)
{
	switch_kernels(on);
	for (size_t i = 0; i < ARRAY_LENGTH(transfer_kinds); i++)
		switch_kind(transfer_kinds[i], on);
	if (switches_is_tracing(FAMILY_LAUNCH))
		switch_launch_calls(on);
	kinds_on = on;
	if (on)
		state_note_activity();
}

static void switch_off_after_stop(void)
{
	if (!switch_off_at_ns || clock_steady_ns() < switch_off_at_ns || !kinds_on)
		return;
	control.discarding = true;
	switch_kinds(false);
	/* The kernels that keep coming must go to kprof, which throws them away. */
	if (control.kernels_stay_on)
		TRY(cuptiActivityRegisterCallbacks, callbacks_request, callbacks_complete);
}

/* Silence may be a takeover, so then a pause waits for a buffer to prove that it is none. */
static bool may_switch_unhooked(bool on)
{
	struct timebase unused;
	return (on || !state_is_silent()) && control_check_clock(&unused) &&
	       control_succeeded(control_try_subscription(), "cuptiSubscribe");
}

void control_align_kinds(bool hooked)
{
	assert(locked);
	if (state_is_stopped()) {
		switch_off_after_stop();
		return;
	}
	bool wanted = (control.streaming || control.profiled) && !control.held_back;
	if (!taken || wanted == kinds_on || (!hooked && !may_switch_unhooked(wanted)))
		return;
	switch_kinds(wanted);
	if (control.kernels_stay_on) {
		control.unwanted_from_ns = clock_wall_ns();
		control.unwanted_until_ns = UINT64_MAX;
	}
}

static void flush(uint32_t flags)
{
	uint64_t now_ns = clock_wall_ns();
	struct timebase unused;
	if (!control_check_clock(&unused))
		return;
	uint64_t previous_ns = state_note_complete_until(now_ns);
	/* With no buffer out, a flush could only touch someone else's. */
	if (buffer_pool_oldest_ns(UINT64_MAX))
		control.cupti.cuptiActivityFlushAll(flags);

	size_t dropped = 0;
	if (state_is_stopped() ||
	    control.cupti.cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped) != CUPTI_SUCCESS ||
	    !dropped)
		return;
	process_count_loss(KPROF__LOSS_CAUSE__LOSS_CUPTI, dropped, previous_ns, 0);
	if (control.profiled)
		capture_count_loss(KPROF__LOSS_CAUSE__LOSS_CUPTI, dropped);
}

void control_flush(void)
{
	assert(locked);
	if (taken)
		flush(0);
}

/* A forced flush gives back every buffer, so one that stays away went to someone else. */
static void wait_for_buffers(uint64_t total)
{
	const struct timespec pause = {.tv_nsec = MILLISECOND_NS};
	for (int waited_ms = 0; !state_is_stopped() && buffer_pool_oldest_ns(total); waited_ms++) {
		if (waited_ms == STRAGGLER_WAIT_MS)
			state_stop("another profiler took over CUPTI: it has kprof's buffers");
		nanosleep(&pause, NULL);
	}
}

void control_flush_by_force(void)
{
	assert(locked);
	if (!taken)
		return;
	uint64_t total = buffer_pool_total();
	control.forcing = true;
	flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	wait_for_buffers(total);
	control.forcing = false;
}

void control_discard_buffers(void)
{
	assert(locked);
	uint64_t total = buffer_pool_total();
	if (!buffer_pool_oldest_ns(total))
		return;
	control.cupti.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	wait_for_buffers(total);
}

static void set_attribute(struct attribute *attribute, size_t value)
{
	size_t bytes = attribute->bytes;
	control.cupti.cuptiActivitySetAttribute(attribute->which, &bytes, &value);
}

static void change_attributes(void)
{
	for (struct attribute *each = attributes; each < attributes + ARRAY_LENGTH(attributes);
	     each++) {
		size_t bytes = each->bytes;
		if (control.cupti.cuptiActivityGetAttribute)
			control.cupti.cuptiActivityGetAttribute(each->which, &bytes, &each->found);
		if (each->found != each->wanted)
			set_attribute(each, each->wanted);
	}
}

void control_take(void)
{
	assert(locked);
	static bool started;
	if (!TRY(cuptiActivityRegisterCallbacks, callbacks_request, callbacks_complete))
		return;
	change_attributes();
	control.discarding = false;
	taken = true;
	if (started)
		return;
	started = true;
	/* Only enabling a kind shows whether the driver will do. */
	devices_kind_on = TRY(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_DEVICE);
	if (!devices_kind_on)
		return;
	devices_init();
	log_line("started CUPTI, API version %u", control.cupti.version);
}

void control_release(void)
{
	assert(locked);
	if (!taken)
		return;
	if (kinds_on)
		switch_kinds(false);
	if (devices_kind_on)
		switch_kind(CUPTI_ACTIVITY_KIND_DEVICE, false);
	devices_kind_on = false;
	control_flush_by_force();
	control.discarding = true;
	for (size_t i = 0; i < ARRAY_LENGTH(attributes); i++)
		if (attributes[i].found != attributes[i].wanted)
			set_attribute(&attributes[i], attributes[i].found);
	taken = false;
}
