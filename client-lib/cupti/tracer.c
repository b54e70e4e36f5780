/*
 * The CUPTI tracer. The user's own profiler always wins: CUPTI is never taken from one, and after
 * any sign that one has taken it from us, it is not called again.
 */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "client-lib/cupti/activity.h"
#include "client-lib/cupti/contexts.h"
#include "client-lib/cupti/devices.h"
#include "client-lib/cupti/injection.h"
#include "client-lib/cupti/loans.h"
#include "client-lib/profiler/capture.h"
#include "client-lib/runtime/log.h"
#include "client-lib/runtime/runtime.h"
#include "proto/array.h"
#include "proto/clock.h"

#define SILENCE_NS (5 * SECOND_NS)
#define CLOCK_TOLERANCE_NS SECOND_NS
/* How long CUPTI's worker may take over buffers that it had in hand before a forced flush. */
#define STRAGGLER_WAIT_MS 500
/* How often the end of a span asks for buffers that hold another thread's unfinished work. */
#define SPAN_FLUSHES 20
/* Of 3.2 MB of device memory each, for each context. CUPTI's own limit is 250. */
#define DEVICE_BUFFER_LIMIT 32

static const CUpti_ActivityKind work_kinds[] = {
	CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
	CUPTI_ACTIVITY_KIND_MEMCPY,
	CUPTI_ACTIVITY_KIND_MEMCPY2,
	CUPTI_ACTIVITY_KIND_MEMSET,
};

static const char hidden[] = "a CUPTI record of an unknown kind hid the rest of its buffer";
static const char silence[] = "the GPU is idle, or another profiler took over";
static const char inherited[] = "CUPTI was started before this process was forked";

static struct library cupti;

/* Written by the callbacks too. */
static const char *_Atomic stood_down;
static atomic_uint_fast64_t hidden_since_ns;
static atomic_uint_fast64_t active_since_ns;
static atomic_uint_fast64_t last_callback_ns;
static atomic_uint_fast64_t last_ours_ns;

/* The injection has asked for tracing, and it is not paused. */
static atomic_bool streaming;
/* From the start of a profiler's span until its records are collected. */
static atomic_bool profiled;
static atomic_bool heard_in_span;
/* The process that started CUPTI, or tried to. */
static atomic_int started_pid;

/* For the rest, and for all calls that steer CUPTI. Its callbacks never take it. */
static pthread_mutex_t steering = PTHREAD_MUTEX_INITIALIZER;
static bool kinds_enabled;
static bool shut_down;

/* The first reason stays. */
static void stand_down(const char *reason)
{
	const char *none = NULL;
	if (atomic_compare_exchange_strong(&stood_down, &none, reason))
		log_line("not tracing: %s", reason);
}

/* Never called by two threads at once. */
static bool succeeded(CUptiResult result, const char *function)
{
	static char reason[LIMIT_TEXT_BYTES];
	if (result == CUPTI_SUCCESS || stood_down)
		return !stood_down;
	const char *name = NULL;
	cupti.cuptiGetResultString(result, &name);
	bool driver = result == CUPTI_ERROR_NOT_INITIALIZED || result == CUPTI_ERROR_UNKNOWN;
	snprintf(reason, sizeof(reason), "%s%s gave error %d (%s)",
		 result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED
			 ? "another profiler is using CUPTI: "
		 : driver ? "there is no NVIDIA driver, or it is too old for this CUPTI: "
			  : "",
		 function, result, name ? name : "unknown");
	stand_down(reason);
	return false;
}

#define TRY(function, ...) succeeded(cupti.function(__VA_ARGS__), #function)

static bool clock_is_foreign(void)
{
	uint64_t before_ns = clock_wall_ns();
	uint64_t time_ns;
	if (cupti.cuptiGetTimestamp(&time_ns) != CUPTI_SUCCESS)
		return false;
	return time_ns + CLOCK_TOLERANCE_NS < before_ns ||
	       time_ns > clock_wall_ns() + CLOCK_TOLERANCE_NS;
}

/*
 * CUPTI tells nobody that it has changed hands, but torch.profiler installs a clock of its own.
 * Asking twice rules out a step of the system's clock.
 */
static bool is_ours(void)
{
	if (!stood_down && clock_is_foreign() && clock_is_foreign())
		stand_down("another profiler took over CUPTI: it has set its own clock");
	return !stood_down;
}

static void CUPTIAPI ignore_call(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id,
				 const void *details)
{
	(void)data;
	(void)domain;
	(void)id;
	(void)details;
}

/* There can be only one subscriber, so the subscription is given up at once. */
static bool is_unsubscribed(void)
{
	CUpti_SubscriberHandle subscriber;
	return TRY(cuptiSubscribe, &subscriber, ignore_call, NULL) &&
	       TRY(cuptiUnsubscribe, subscriber);
}

static bool is_silent(void)
{
	return clock_wall_ns() > last_callback_ns + SILENCE_NS;
}

static void note_callback(void)
{
	uint64_t now_ns = clock_wall_ns();
	if (now_ns > last_callback_ns + SILENCE_NS)
		active_since_ns = now_ns;
	last_callback_ns = now_ns;
}

/* On the program's threads, under CUPTI's lock. */
static void CUPTIAPI lend_buffer(uint8_t **buffer, size_t *bytes, size_t *max_records)
{
	int program_errno = errno;
	note_callback();
	*buffer = loans_lend(bytes);
	*max_records = 0;
	errno = program_errno;
}

static void note_hidden(uint64_t since_ns)
{
	if (!hidden_since_ns)
		hidden_since_ns = since_ns;
	if (profiled)
		capture_warn(hidden);
}

/* On CUPTI's worker, or on whoever flushes. */
static void CUPTIAPI take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t bytes,
				 size_t valid_bytes)
{
	(void)context;
	(void)stream;
	if (!buffer)
		return;
	int program_errno = errno;
	uint64_t lent_ns = loans_lent_ns(buffer);
	if (!lent_ns)
		stand_down("another profiler is using CUPTI: one of its buffers came to kprof");
	/* Otherwise the loan stays open, and marks the time from which records are missing. */
	if (lent_ns && is_ours()) {
		note_callback();
		if (valid_bytes)
			heard_in_span = true;
		if (valid_bytes && activity_read(&cupti, buffer, valid_bytes, profiled) < 0)
			note_hidden(lent_ns);
		loans_settle(buffer, bytes);
	}
	errno = program_errno;
}

static void switch_kind(CUpti_ActivityKind kind, bool on)
{
	if (on)
		TRY(cuptiActivityEnable, kind);
	else
		TRY(cuptiActivityDisable, kind);
}

/* Before CUPTI 12.6 it is all of the driver's calls or none. */
static void switch_launch_calls(bool on)
{
	if (on)
		TRY(cuptiSetThreadIdType, CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
	if (!cupti.cuptiActivityEnableDriverApi) {
		switch_kind(CUPTI_ACTIVITY_KIND_DRIVER, on);
		return;
	}
	for (const struct launch_call *call = activity_launch_calls; !stood_down && call->name;
	     call++)
		TRY(cuptiActivityEnableDriverApi, call->id, on);
}

static void switch_kinds(bool on)
{
	for (size_t i = 0; !stood_down && i < ARRAY_LENGTH(work_kinds); i++)
		switch_kind(work_kinds[i], on);
	if (!stood_down && runtime_is_tracing(FAMILY_LAUNCH))
		switch_launch_calls(on);
	kinds_enabled = on;
	if (on)
		note_callback();
}

/*
 * The kinds are global, so switching them would wreck another profiler's trace. Silence may be a
 * takeover, so then a pause waits for the next buffer to prove that CUPTI is still ours.
 */
static void align_kinds(void)
{
	bool wanted = streaming || profiled;
	if (wanted != kinds_enabled && (wanted || !is_silent()) && is_ours() && is_unsubscribed())
		switch_kinds(wanted);
}

static void flush(uint32_t flags)
{
	uint64_t now_ns = clock_wall_ns();
	if (!is_ours())
		return;
	last_ours_ns = now_ns;
	/* With no buffer out, a flush could only touch someone else's. */
	if (loans_oldest_ns(UINT64_MAX))
		cupti.cuptiActivityFlushAll(flags);

	size_t dropped = 0;
	if (stood_down ||
	    cupti.cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped) != CUPTI_SUCCESS || !dropped)
		return;
	runtime_count_loss(KPROF__LOSS_CAUSE__LOSS_CUPTI, dropped);
	if (profiled)
		capture_count_loss(KPROF__LOSS_CAUSE__LOSS_CUPTI, dropped);
}

/* A forced flush gives back every buffer, so one that stays away went to someone else. */
static void flush_by_force(void)
{
	const struct timespec pause = {.tv_nsec = MILLISECOND_NS};
	uint64_t total = loans_total();
	flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	for (int waited_ms = 0; !stood_down && loans_oldest_ns(total); waited_ms++) {
		if (waited_ms == STRAGGLER_WAIT_MS)
			stand_down("another profiler took over CUPTI: it has kprof's buffers");
		nanosleep(&pause, NULL);
	}
}

/* Buffers are not promised to be zeroed: that setting would bind the next profiler too. */
static void start_cupti(void)
{
	static char reason[LIMIT_TEXT_BYTES];
	loans_init();
	if (library_load(&cupti, reason, sizeof(reason)) < 0)
		stand_down(reason);
	if (stood_down || !is_unsubscribed() || !is_ours() ||
	    !TRY(cuptiActivityRegisterCallbacks, lend_buffer, take_buffer))
		return;
	size_t limit = DEVICE_BUFFER_LIMIT;
	size_t limit_bytes = sizeof(limit);
	cupti.cuptiActivitySetAttribute(CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT, &limit_bytes,
					&limit);
	/* Only enabling a kind shows whether there is a driver. */
	if (!TRY(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_DEVICE))
		return;
	devices_init();
	log_line("started CUPTI, API version %u", cupti.version);
}

static void start_once(void)
{
	int none = 0;
	if (atomic_compare_exchange_strong(&started_pid, &none, getpid()))
		start_cupti();
}

static bool is_inherited(void)
{
	return started_pid && started_pid != getpid();
}

/* False, and the lock is not held, in a forked child and at exit: CUPTI is not called there. */
static bool begin_steering(void)
{
	if (is_inherited())
		return false;
	pthread_mutex_lock(&steering);
	bool open = !shut_down;
	if (open)
		start_once();
	else
		pthread_mutex_unlock(&steering);
	return open;
}

static void end_steering(void)
{
	if (!shut_down)
		align_kinds();
	pthread_mutex_unlock(&steering);
}

static void collect(void)
{
	if (!begin_steering())
		return;
	flush(0);
	devices_describe();
	end_steering();
}

static void force(Kprof__OrderDone *done)
{
	if (!begin_steering())
		return;
	/* First what has finished, so that a record that merely lacks timestamps is not listed. */
	flush(0);
	activity_list_unfinished(done);
	flush_by_force();
	activity_list_unfinished(NULL);
	end_steering();
}

static void set_paused(bool paused)
{
	streaming = !paused;
	if (begin_steering())
		end_steering();
}

static void stop(bool daemon_listens)
{
	if (!begin_steering())
		return;
	if (daemon_listens) {
		flush_by_force();
		devices_describe();
	}
	shut_down = true;
	end_steering();
}

static struct tracing_status status(void)
{
	/* The parent's thread may have held any lock. */
	if (is_inherited())
		return (struct tracing_status){KPROF__TRACING_STATE__STATE_STOOD_DOWN, 0,
					       inherited};
	const char *reason = stood_down;
	if (reason) {
		uint64_t lent_ns = loans_oldest_ns(UINT64_MAX);
		uint64_t since_ns = lent_ns && lent_ns < last_ours_ns ? lent_ns : last_ours_ns;
		return (struct tracing_status){KPROF__TRACING_STATE__STATE_STOOD_DOWN, since_ns,
					       reason};
	}
	if (hidden_since_ns)
		return (struct tracing_status){KPROF__TRACING_STATE__STATE_PARTIAL, hidden_since_ns,
					       hidden};
	if (is_silent())
		return (struct tracing_status){KPROF__TRACING_STATE__STATE_SILENT, last_callback_ns,
					       silence};
	return (struct tracing_status){KPROF__TRACING_STATE__STATE_TRACING, active_since_ns, NULL};
}

const struct tracer *gpu_tracer_start(void)
{
	static const struct tracer tracer = {
		.status = status,
		.collect = collect,
		.force = force,
		.pause = set_paused,
		.stop = stop,
	};
	streaming = true;
	note_callback();
	/*
	 * A profiler that has the lock may be waiting for the driver, which is waiting for us. It
	 * switches the kinds on as it leaves, or else the background thread does.
	 */
	if (!is_inherited() && pthread_mutex_trylock(&steering) == 0) {
		start_once();
		end_steering();
	}
	return &tracer;
}

const char *gpu_tracer_obstacle(void)
{
	if (!begin_steering())
		return is_inherited() ? inherited : "the program is exiting";
	is_ours();
	end_steering();
	return stood_down;
}

static int prepare_spans(void *context)
{
	(void)context;
	return gpu_tracer_obstacle() ? -ENODEV : 0;
}

static int start_span(void *context)
{
	(void)context;
	if (!begin_steering())
		return -ENODEV;
	/* Earlier drops and invalid records are not this span's. */
	flush(0);
	heard_in_span = false;
	profiled = true;
	end_steering();
	profiled = !stood_down;
	return profiled ? 0 : -ENODEV;
}

static int synchronize_span(void *context)
{
	(void)context;
	return contexts_synchronize();
}

/* Never by force, which would spoil the records of work that other threads have launched since. */
static int collect_span(void *context)
{
	(void)context;
	if (!begin_steering())
		return -ENODEV;
	const struct timespec pause = {.tv_nsec = MILLISECOND_NS};
	uint64_t total = loans_total();
	flush(0);
	for (int tries = 1; tries < SPAN_FLUSHES && !stood_down && loans_oldest_ns(total);
	     tries++) {
		nanosleep(&pause, NULL);
		contexts_synchronize();
		flush(0);
	}
	if (stood_down)
		capture_warn(stood_down);
	else if (loans_oldest_ns(total))
		capture_warn("CUPTI holds back a buffer of this span");
	else if (!heard_in_span)
		capture_warn(silence);
	devices_describe();
	profiled = false;
	end_steering();
	return stood_down ? -ENODEV : 0;
}

const struct kprof_tracer gpu_span_tracer = {
	.prepare = prepare_spans,
	.start = start_span,
	.synchronize = synchronize_span,
	.collect = collect_span,
};
