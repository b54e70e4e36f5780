/*
 * Decides who has CUPTI. Its callbacks, activity kinds and clock exist once in a process, and it
 * tells nobody when they change hands, so kprof hooks the calls that change them.
 *
 * Before the first call of another profiler (the guest) goes through, kprof yields: it switches its
 * kinds off, takes its records and puts back the settings that it found. From then on it makes no
 * call of its own. Each turn of the sender thread asks whether the guest is done, and if so
 * takes CUPTI back, with whatever clock the guest has left there.
 *
 * A guest's call counts as in progress before it takes the lock, and kprof comes back only under
 * the lock with no call in progress. So kprof is never inside CUPTI during a cuptiFinalize.
 */
#include "client-lib/tracers/cupti/sharing.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client-lib/base/log.h"
#include "client-lib/capture/capture.h"
#include "client-lib/process/settings.h"
#include "client-lib/tracers/cupti/buffer_pool.h"
#include "client-lib/tracers/cupti/control.h"
#include "client-lib/tracers/cupti/driver/mps.h"
#include "client-lib/tracers/cupti/driver/versions.h"
#include "client-lib/tracers/cupti/hooks.h"
#include "client-lib/tracers/cupti/state.h"
#include "proto/util/clock.h"
#include "proto/wire/limits.h"

/* A guest waits no longer for a call of kprof's that is stuck in CUPTI, as on a hung GPU. */
#define GUEST_WAIT_NS (5 * SECOND_NS)

#define WITHOUT_SHARING                                                                           \
	", so kprof cannot yield to another profiler. A torch.profiler trace may lack its first " \
	"kernels and all after its first minute, and kprof stops tracing when one starts. Set "   \
	"KPROF_DISABLE=1 for programs that profile themselves."

/* The process that started CUPTI, or tried to. */
static atomic_int started_pid;
static const char *_Atomic obstacle;
static bool shut_down;

bool sharing_is_inherited(void)
{
	return started_pid && started_pid != getpid();
}

const char *sharing_obstacle(void)
{
	return obstacle;
}

static void install_hooks(void)
{
	int rc = settings_number("KPROF_SHARE", 0, 1, 1) ? hooks_install(&control.cupti) : 1;
	if (rc > 0)
		obstacle = "KPROF_SHARE is 0" WITHOUT_SHARING;
	else if (rc == -ENOEXEC)
		obstacle = "CUPTI's symbols are not as kprof expects" WITHOUT_SHARING;
	else if (rc < 0)
		obstacle = "This process may not make CUPTI's symbols writable" WITHOUT_SHARING;
	if (obstacle)
		log_line("%s", obstacle);
}

static void start(bool may_call_driver)
{
	static char reason[LIMIT_TEXT_BYTES];
	if (library_load(&control.cupti, may_call_driver, reason, sizeof(reason)) < 0) {
		state_stop(reason);
		return;
	}
	control.held_back = mps_look() == MPS_UNDECIDED;
	if (control.held_back)
		state_wait(mps_reason(MPS_UNDECIDED));
	install_hooks();
	/* An unseen guest loses the records that go into the rest of a buffer of kprof's. */
	buffer_pool_init(obstacle != NULL);

	CUptiResult subscription = control_try_subscription();
	timebase_restart(&control.cupti);
	bool guests_clock = !timebase_adopt(&control.cupti);
	if (!obstacle &&
	    (guests_clock || subscription == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)) {
		guest_came_first(guests_clock);
		control.discarding = true;
		state_yield(1);
	} else if (guests_clock) {
		state_stop("another profiler is using CUPTI: it has set its own clock");
	} else if (control_succeeded(subscription, "cuptiSubscribe")) {
		control_take();
	}
}

/* A process that was suspended may not have told the daemon of the gap yet. */
static bool may_come_back(void)
{
	return state_is_yielded() && !state_is_stopped() && guest_is_done() &&
	       (state_yield_is_reported() || !control.streaming);
}

static void come_back(void)
{
	const struct library *cupti = &control.cupti;
	/* The guest's own flush left a buffer with unfinished work, which must get none of ours. */
	if (guest_has_buffers())
		cupti->cuptiActivityFlushAll(0);
	if (guest_has_buffers() || !timebase_adopt(cupti))
		return;
	size_t unread_drops = 0;
	cupti->cuptiActivityGetNumDroppedRecords(NULL, 0, &unread_drops);
	guest_left(unread_drops);
	/* Records from the time of the guest may be under either clock. */
	control_discard_buffers();
	control_take();
	control_align_kinds(true);
	state_come_back();
}

static void settle_mps(void)
{
	enum mps_verdict verdict = mps_ask_driver(&control.cupti);
	if (verdict == MPS_FORBIDS)
		state_stop_since(mps_reason(verdict), 1);
	if (verdict != MPS_ALLOWS)
		return;
	control.held_back = false;
	control_align_kinds(!obstacle);
	state_end_wait();
}

/* Does what could not be done inside InitializeInjection, where the driver must not be called. */
static void consult_driver(void)
{
	/* Calls to the driver would show in another profiler's trace. */
	bool may_call = !state_is_yielded();
	versions_describe(&control.cupti, sharing_obstacle(), may_call);
	if (may_call && control.held_back && !state_is_stopped())
		settle_mps();
}

bool sharing_begin_use(bool wait)
{
	if (sharing_is_inherited())
		return false;
	if (wait)
		control_lock();
	else if (!control_try_lock(0))
		return false;
	if (shut_down) {
		control_unlock();
		return false;
	}
	int none = 0;
	if (atomic_compare_exchange_strong(&started_pid, &none, getpid()))
		start(wait);
	else if (may_come_back())
		come_back();
	if (wait)
		consult_driver();
	return true;
}

void sharing_end_use(void)
{
	if (!shut_down)
		control_align_kinds(!obstacle);
	control_unlock();
}

void sharing_shut_down(void)
{
	shut_down = true;
}

static void yield(void)
{
	uint64_t since_ns = clock_wall_ns();
	control_release();
	state_yield(since_ns);
	if (control.profiled)
		capture_warn(state_obstacle());
}

static bool is_kineto_teardown(const struct guest_call *call)
{
	const char *teardown = call->action == GUEST_FINALIZES ? getenv("TEARDOWN_CUPTI") : NULL;
	return teardown && strcmp(teardown, "1") == 0;
}

static void make_way(const struct guest_call *call)
{
	if (!state_is_yielded())
		yield();
	if (is_kineto_teardown(call))
		state_stop_since("torch.profiler has shut CUPTI down, as TEARDOWN_CUPTI=1 asks",
				 clock_wall_ns());
	guest_before_call(call);
	/* CUPTI would go on filling a buffer of kprof's, with the guest's records. */
	if ((call->action == GUEST_ENABLES || call->action == GUEST_REGISTERS) &&
	    guest_wants_buffers(control.kernels_stay_on))
		control_discard_buffers();
}

/* Whether the lock was taken. A buffer callback cannot wait for it, since a flush may hold it. */
static bool lock_for_guest(void)
{
	static atomic_bool stuck;
	if (guest_is_in_callback() || stuck)
		return false;
	if (!control_try_lock(GUEST_WAIT_NS)) {
		stuck = true;
		state_stop("another profiler is using CUPTI, and a call of kprof's is stuck in it");
		return false;
	}
	if (shut_down)
		control_unlock();
	return control_is_locked();
}

bool sharing_begin_call(const struct guest_call *call)
{
	/* CUPTI may reach its own functions through the hooks while it serves a call of kprof's. */
	if (sharing_is_inherited() || (control_is_locked() && !guest_is_in_callback()))
		return false;
	int program_errno = errno;
	guest_enter();
	if (lock_for_guest()) {
		make_way(call);
		control_unlock();
	} else {
		guest_before_call(call);
	}
	errno = program_errno;
	return true;
}

void sharing_end_call(const struct guest_call *call, CUptiResult result)
{
	if (result == CUPTI_SUCCESS && call->action == GUEST_SETS_CLOCK)
		timebase_restart(&control.cupti);
	if (result == CUPTI_SUCCESS && (call->action == GUEST_FINALIZES ||
					(call->action == GUEST_DISABLES && !call->context &&
					 call->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)))
		control.kernels_stay_on = false;
	guest_after_call(call, result);
}
