/*
 * The sender thread is the library's only thread. It takes turns and sleeps between them. In a turn
 * it reads what the program has asked for, moves records along, and talks to the daemon:
 *
 *    tracers -> each thread's chunk -> chunk queue -> each source's batches -> socket
 *
 * A regular batch goes out at each flush interval, and nobody waits for it. A flush, an order from
 * the daemon and the goodbye are waited for, so each takes a round:
 *
 *    IDLE --> GATHERING --> STORING --> IDLE
 *                 |                      ^
 *                 +--- no daemon there --+
 *
 * GATHERING lasts until every thread has given up its chunk and all is sealed, and an order is
 * answered then. STORING lasts until the daemon has acknowledged those batches, and the flushes
 * that were asked for before the round are answered then. The goodbye is the last round.
 *
 * The thread sleeps either on a condition or on one socket, since waiting for both would take a
 * descriptor that the program could close. So a wait for a socket is short.
 */
#include "client-lib/process/sender_thread.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client-lib/base/lock.h"
#include "client-lib/base/log.h"
#include "client-lib/base/thread.h"
#include "client-lib/base/wake.h"
#include "client-lib/buffer/early_send.h"
#include "client-lib/policy/published.h"
#include "client-lib/process/recorder.h"
#include "client-lib/process/requests.h"
#include "client-lib/process/source_list.h"
#include "client-lib/process/switches.h"
#include "proto/util/clock.h"
#include "proto/wire/gap_reasons.h"

#define MANY_GPU_RECORDS 4096
#define SOCKET_WAIT_MS 4
#define GATHER_WAIT_NS (500 * MICROSECOND_NS)
#define ALONE_CHECK_NS (200 * MILLISECOND_NS)
/* An untraced process has no record to lose, and a daemon can read its goodbye after its exit. */
#define UNTRACED_STORING_NS (200 * MILLISECOND_NS)

enum phase {
	PHASE_IDLE,
	PHASE_GATHERING,
	PHASE_STORING,
};

struct sender_thread {
	/* The tracers and requests are read once a turn, so that a turn acts on one state. */
	tracer_set attached_tracers;
	struct requests asked;

	/* No thread could be started, so the one that calls exit takes the turns. */
	bool has_no_thread;
	bool tracers_stopped;
	tracer_set paused_tracers;
	uint64_t next_batch_ns;
	struct early_send early;
	uint64_t next_alone_check_ns;
	/* A user has paused this process. `resume_at_ns` is 0 unless that pause has an end. */
	bool paused_by_order;
	uint64_t resume_at_ns;
	struct policy_watch policy;
	/* These follow from the three above. */
	bool paused;
	bool paused_by_policy;
	uint64_t pause_changed_ns;

	enum phase phase;
	uint64_t storing_since_ns;
	/* This is the newest flush that a round has covered. */
	uint64_t flush_taken;
	/* While an order is carried out, these are the source that it came for and its answer. */
	struct source *ordered_source;
	Kprof__OrderDone answer;
	bool finished;
};

static const struct tracing_status no_thread_status = {
	.state = KPROF__TRACING_STATE__STATE_PARTIAL,
	.reason = "the library could not start its thread, so records may be late or missing: "
		  "check ulimit -u and -v, and the cgroup's pids.max",
};

static bool is_cut_off(void)
{
	const struct source *oldest = source_list_after(NULL);
	return oldest && source_is_cut_off(oldest);
}

/* Calls one of the tracers_* functions, and lets an exit see whether it is worth waiting for. */
#define CALL_TRACERS(self, function, set, ...)             \
	do {                                               \
		if (!(set) || (self)->tracers_stopped)     \
			break;                             \
		requests_note_needless_call(is_cut_off()); \
		function(set, ##__VA_ARGS__);              \
		requests_note_needless_call(false);        \
	} while (0)

static struct tracing_status tracing_status(const struct sender_thread *self)
{
	if (switches.untraced_reason)
		return (struct tracing_status){.state = KPROF__TRACING_STATE__STATE_STOOD_DOWN,
					       .reason = switches.untraced_reason};
	if (self->has_no_thread)
		return no_thread_status;
	struct tracing_status status = {.state = KPROF__TRACING_STATE__STATE_PAUSED,
					.reason = self->paused_by_policy ? GAP_REASON_POLICY_PAUSED
									 : NULL};
	if (!self->paused)
		status = tracers_status(self->attached_tracers);
	if (status.since_ns < self->pause_changed_ns)
		status.since_ns = self->pause_changed_ns;
	return status;
}

static bool seal_sources(const struct sender_thread *self, enum seal seal)
{
	struct tracing_status status = tracing_status(self);
	return source_list_seal(&status, seal);
}

static bool collect_chunks(bool again)
{
	lock_acquire();
	source_list_present();
	bool complete = recorders_collect(again);
	lock_release();
	source_list_read_chunks();
	return complete;
}

static void poll_sources(struct sender_thread *self)
{
	size_t index = 0;
	for (struct source *source = source_list_after(NULL), *next; source; source = next) {
		next = source_list_after(source);
		if (index++ < SOURCE_MAX_RETIRED_CONNECTIONS || !next)
			source_poll(source, 0);
		if (!source_is_done(source))
			continue;
		if (source == self->ordered_source)
			self->ordered_source = NULL;
		source_list_remove(source);
	}
}

static void reconnect_now(struct sender_thread *self)
{
	for (struct source *source = NULL; (source = source_list_after(source));)
		if (source->sender)
			sender_reconnect_now(source->sender);
	poll_sources(self);
}

/*
 * Small batches only take room unless a daemon reads them at once. A process that traces a GPU is
 * left alone, since its tracer gives up records only at the regular batch. So is one that has
 * reported many kernels itself: it is no brief worker, and would only use up its early sends.
 */
static bool is_early_send_useful(const struct sender_thread *self)
{
	const struct source *source = source_list_peek_present();
	if (self->attached_tracers || !source || !source->sender)
		return false;
	struct sender_progress progress = sender_progress(source->sender);
	return progress.connected && !progress.writing && progress.gpu_records < MANY_GPU_RECORDS;
}

static void send_early(struct sender_thread *self)
{
	early_send_begin(&self->early, is_early_send_useful(self));
	collect_chunks(false);
	seal_sources(self, SEAL_PLAIN);
}

static void send_batch(struct sender_thread *self)
{
	self->next_batch_ns =
		clock_steady_ns() + switches.settings.options.flush_interval_ms * MILLISECOND_NS;
	early_send_begin_interval(&self->early, is_early_send_useful(self));
	CALL_TRACERS(self, tracers_collect, self->attached_tracers);
	collect_chunks(self->phase == PHASE_GATHERING);
	seal_sources(self, SEAL_PLAIN);
}

static void order_pause(struct sender_thread *self, bool paused, uint64_t duration_ns)
{
	bool ends = paused && duration_ns && duration_ns < LIMIT_TIME_NS;
	self->resume_at_ns = ends ? clock_steady_ns() + duration_ns : 0;
	self->paused_by_order = paused;
}

static void watch_policy(struct sender_thread *self, bool at_once)
{
	struct source *source = source_list_peek_present();
	if (!source || switches.untraced_reason)
		return;
	policy_watch_read(&self->policy, switches.settings.options.dir, source->hello, at_once,
			  source_is_cut_off(source));
	if (source->sender)
		sender_take_verdict(source->sender, &self->policy.excluded_by_daemon);
}

/* A user's pause and the policy's are apart, so the end of one does not end the other. */
static void update_pause(struct sender_thread *self)
{
	bool by_policy = self->policy.excluded_by_file || self->policy.excluded_by_daemon;
	bool paused = by_policy || self->paused_by_order;
	if (paused == self->paused && by_policy == self->paused_by_policy)
		return;
	/* Whatever state holds until now must be on record before this one hides it. */
	seal_sources(self, SEAL_PLAIN);
	log_line("%s%s", paused ? "paused" : "resumed", by_policy ? " by the policy" : "");
	self->pause_changed_ns = clock_wall_ns();
	if (paused != self->paused)
		switches_set_paused(paused ? self->pause_changed_ns : 0);
	self->paused = paused;
	self->paused_by_policy = by_policy;
}

/* A tracer that is attached during a pause is paused too. */
static void align_tracers(struct sender_thread *self)
{
	tracer_set wanted = self->paused ? self->attached_tracers : 0;
	tracer_set changed = wanted ^ self->paused_tracers;
	self->paused_tracers = wanted;
	CALL_TRACERS(self, tracers_pause, changed, self->paused);
}

static void begin_round(struct sender_thread *self)
{
	self->phase = PHASE_GATHERING;
	self->flush_taken = self->asked.flush;
	CALL_TRACERS(self, tracers_collect, self->attached_tracers);
	collect_chunks(false);
	reconnect_now(self);
}

static void take_order(struct sender_thread *self)
{
	struct source *source = NULL;
	struct order order;
	do
		source = source_list_after(source);
	while (source && !(source->sender && sender_next_order(source->sender, &order)));
	if (!source)
		return;

	self->ordered_source = source;
	self->answer.id = order.id;
	if (order.action == KPROF__ACTION__ACTION_PAUSE)
		order_pause(self, true, order.duration_ns);
	else if (order.action == KPROF__ACTION__ACTION_RESUME)
		order_pause(self, false, 0);
	else if (order.action == KPROF__ACTION__ACTION_POLICY)
		watch_policy(self, true);
	else if (order.force)
		CALL_TRACERS(self, tracers_force, self->attached_tracers, &self->answer);
	update_pause(self);
	align_tracers(self);
	begin_round(self);
}

static void answer_order(struct sender_thread *self)
{
	Kprof__OrderDone *answer = &self->answer;
	if (self->ordered_source && self->ordered_source->sender &&
	    !self->ordered_source->said_goodbye)
		sender_answer_order(self->ordered_source->sender, answer);
	for (size_t i = 0; i < answer->n_unfinished; i++)
		kprof__unfinished__free_unpacked(answer->unfinished[i], NULL);
	free(answer->unfinished);
	kprof__order_done__init(answer);
	self->ordered_source = NULL;
}

static void end_round(struct sender_thread *self, bool stored)
{
	answer_order(self);
	self->phase = PHASE_IDLE;
	lock_acquire();
	requests_answer_flush(self->flush_taken, stored);
	self->finished = source_list_is_closed() && (!stored || source_list_is_empty());
	if (self->finished)
		requests_answer_ending(ENDING_GOODBYE);
	lock_release();
}

static void gather(struct sender_thread *self)
{
	if (!collect_chunks(true) || !seal_sources(self, SEAL_FLUSH))
		return;
	answer_order(self);
	for (struct source *source = NULL; (source = source_list_after(source));)
		if (source->sender)
			source->awaited_batch = sender_progress(source->sender).sealed_batch;
	self->phase = PHASE_STORING;
	self->storing_since_ns = clock_steady_ns();
}

static bool has_waited_enough(const struct sender_thread *self)
{
	return switches.untraced_reason && self->phase == PHASE_STORING &&
	       clock_steady_ns() - self->storing_since_ns > UNTRACED_STORING_NS;
}

static struct source *first_awaited(void)
{
	struct source *source = source_list_after(NULL);
	while (source && (!source->sender ||
			  sender_progress(source->sender).stored_batch >= source->awaited_batch))
		source = source_list_after(source);
	return source;
}

static void stop_tracers(struct sender_thread *self)
{
	/* What is here goes out first, in case a tracer never returns. */
	collect_chunks(self->phase == PHASE_GATHERING);
	seal_sources(self, SEAL_PLAIN);
	reconnect_now(self);
	CALL_TRACERS(self, tracers_stop, self->attached_tracers, !is_cut_off());
	self->tracers_stopped = true;
	lock_acquire();
	requests_answer_ending(ENDING_TRACERS);
	lock_release();
}

static void begin_goodbye(struct sender_thread *self)
{
	lock_acquire();
	source_list_present();
	source_list_close();
	lock_release();
	begin_round(self);
}

/* Returns whether the program's threads have all called pthread_exit, and only this one is left. */
static bool is_alone(struct sender_thread *self)
{
	if (clock_steady_ns() < self->next_alone_check_ns)
		return false;
	self->next_alone_check_ns = clock_steady_ns() + ALONE_CHECK_NS;
	/*
	 * Once the main thread has ended, /proc/self/exe is gone but its task is still listed. Four
	 * links are that task, this thread, "." and "..".
	 */
	char first;
	struct stat tasks;
	return readlink("/proc/self/exe", &first, 1) < 0 && errno == ENOENT &&
	       stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 4;
}

static void read_requests(struct sender_thread *self)
{
	bool alone = is_alone(self);
	lock_acquire();
	if (alone)
		requests_ask_ending(ENDING_GOODBYE);
	wake_clear();
	self->attached_tracers = tracers_attached();
	self->asked = requests_read();
	lock_release();
}

static void take_turn(struct sender_thread *self)
{
	ASSERT_UNLOCKED();
	read_requests(self);
	if (self->resume_at_ns && clock_steady_ns() >= self->resume_at_ns)
		order_pause(self, false, 0);
	watch_policy(self, false);
	update_pause(self);
	align_tracers(self);
	if (self->asked.ending >= ENDING_TRACERS && !self->tracers_stopped)
		stop_tracers(self);

	if (self->asked.ending == ENDING_GOODBYE &&
	    (!source_list_is_closed() || self->phase == PHASE_IDLE))
		begin_goodbye(self);
	else if (self->phase == PHASE_IDLE && self->asked.flush > self->flush_taken)
		begin_round(self);
	else if (clock_steady_ns() >= self->next_batch_ns)
		send_batch(self);
	else if (self->phase == PHASE_IDLE && clock_steady_ns() >= early_send_due_ns(&self->early))
		send_early(self);
	else
		source_list_read_chunks();

	poll_sources(self);
	if (self->phase != PHASE_GATHERING)
		take_order(self);
	if (self->phase == PHASE_GATHERING) {
		gather(self);
		poll_sources(self);
	}
	if ((self->phase != PHASE_IDLE && is_cut_off()) || has_waited_enough(self))
		end_round(self, false);
	else if (self->phase == PHASE_STORING && !first_awaited())
		end_round(self, true);
}

static struct source *first_writing(void)
{
	struct source *source = source_list_after(NULL);
	while (source && !(source->sender && sender_progress(source->sender).writing))
		source = source_list_after(source);
	return source;
}

static void sleep_until_next_turn(struct sender_thread *self)
{
	struct source *busy = self->phase == PHASE_STORING ? first_awaited() : first_writing();
	uint64_t until_ns = early_send_due_ns(&self->early);
	if (self->phase != PHASE_IDLE)
		until_ns = clock_steady_ns() + GATHER_WAIT_NS;
	else if (until_ns > self->next_batch_ns)
		until_ns = self->next_batch_ns;
	lock_acquire();
	bool asked = self->phase == PHASE_IDLE &&
		     (requests_read().flush > self->flush_taken || source_list_is_closed());
	if (!busy && !asked)
		wake_wait(until_ns);
	bool woken = wake_is_pending();
	lock_release();
	if (busy && !asked && !woken)
		source_poll(busy, SOCKET_WAIT_MS);
}

static void *run(void *unused)
{
	(void)unused;
	pthread_setname_np(pthread_self(), "kprof");
	struct sender_thread self = {.answer = KPROF__ORDER_DONE__INIT};
	/* The daemon is to know of this process even if a tracer never returns. */
	poll_sources(&self);
	for (take_turn(&self); !self.finished; take_turn(&self))
		sleep_until_next_turn(&self);
	return NULL;
}

int sender_thread_start(void)
{
	ASSERT_LOCKED();
	int rc = thread_start(run);
	if (rc < 0 && source_list_peek_present())
		source_announce(source_list_peek_present(), &no_thread_status);
	return rc;
}

void sender_thread_finish_here(uint64_t deadline_ns)
{
	int cancel_state;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	/* A call into a tracer might never return, and nothing could then end the wait. */
	struct sender_thread self = {
		.answer = KPROF__ORDER_DONE__INIT, .tracers_stopped = true, .has_no_thread = true};
	for (take_turn(&self); !self.finished && clock_steady_ns() < deadline_ns; take_turn(&self))
		sleep_until_next_turn(&self);
	pthread_setcancelstate(cancel_state, NULL);
}
