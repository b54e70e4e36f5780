#include "client-lib/process/sender_thread.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client-lib/base/log.h"
#include "client-lib/base/thread.h"
#include "client-lib/buffer/chunk.h"
#include "client-lib/process/early_send.h"
#include "client-lib/process/shared.h"
#include "client-lib/process/source.h"
#include "proto/util/clock.h"

/*
 * The thread waits either for the program or for a socket, since waiting for both would take a
 * descriptor that the program could close. So a wait for a socket is short.
 */
#define SOCKET_WAIT_MS 4
#define GATHER_WAIT_NS (500 * MICROSECOND_NS)

/* A flush, an order's answer and the goodbye each take a round. */
enum phase {
	PHASE_IDLE,
	PHASE_GATHERING, /* until every thread has given up its chunk, and all is sealed */
	PHASE_STORING,   /* until the daemon has acknowledged that */
};

struct sender_thread {
	/* Copied from what is shared, once a turn. */
	const struct tracer *tracer;
	uint64_t flush_asked;
	enum ending ending_asked;

	/* The thread that calls exit does this work. */
	bool has_no_thread;
	bool tracer_stopped;
	bool tracer_paused;
	uint64_t next_batch_ns;
	struct early_send early;
	uint64_t next_loneliness_check_ns;
	bool paused;
	uint64_t pause_changed_ns;
	uint64_t resume_at_ns;

	enum phase phase;
	/* The last flush that a round has covered. */
	uint64_t flush_taken;
	/* The source that an order came for, and its answer. */
	struct source *ordering;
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
	const struct source *oldest = source_after(NULL);
	return oldest && source_is_cut_off(oldest);
}

#define CALL_TRACER(self, operation, ...)                                                    \
	do {                                                                                 \
		if (!(self)->tracer || !(self)->tracer->operation || (self)->tracer_stopped) \
			break;                                                               \
		shared.process.needless_call_ns = is_cut_off() ? clock_steady_ns() : 0;      \
		(self)->tracer->operation(__VA_ARGS__);                                      \
		shared.process.needless_call_ns = 0;                                         \
	} while (0)

static struct tracing_status tracing_status(const struct sender_thread *self)
{
	if (self->has_no_thread)
		return no_thread_status;
	struct tracing_status status = {.state = KPROF__TRACING_STATE__STATE_TRACING};
	if (self->paused)
		status.state = KPROF__TRACING_STATE__STATE_PAUSED;
	else if (self->tracer)
		status = self->tracer->status();
	if (status.state == KPROF__TRACING_STATE__STATE_TRACING && shared.shortfall) {
		status.state = KPROF__TRACING_STATE__STATE_PARTIAL;
		status.reason = shared.shortfall;
	}
	if (status.since_ns < self->pause_changed_ns)
		status.since_ns = self->pause_changed_ns;
	return status;
}

static bool seal_sources(const struct sender_thread *self, enum seal seal)
{
	struct tracing_status status = tracing_status(self);
	bool sealed = true;
	for (struct source *source = NULL; (source = source_after(source));)
		sealed &= source_seal(source, &status, seal) == 0;
	return sealed;
}

static bool collect_chunks(bool again)
{
	shared_lock();
	source_present();
	bool complete = recorders_collect(again);
	shared_unlock();
	chunks_deliver();
	return complete;
}

static void poll_sources(struct sender_thread *self)
{
	size_t index = 0;
	for (struct source *source = source_after(NULL), *next; source; source = next) {
		next = source_after(source);
		if (index++ < SOURCE_MAX_RETIRED_CONNECTIONS || !next)
			source_poll(source, 0);
		bool ordering = source == self->ordering;
		if (source_remove_if_done(source) && ordering)
			self->ordering = NULL;
	}
}

/* Tries to connect at once. */
static void hurry(struct sender_thread *self)
{
	for (struct source *source = NULL; (source = source_after(source));)
		if (source->sender)
			sender_reconnect_now(source->sender);
	poll_sources(self);
}

/*
 * Small batches only take room unless a daemon reads them at once. A process that traces a GPU is
 * left alone, since its tracer gives up records only at the regular batch.
 */
static bool is_early_send_useful(const struct sender_thread *self)
{
	const struct source *source = shared.process.source;
	if (self->tracer || !source || !source->sender)
		return false;
	struct sender_progress progress = sender_progress(source->sender);
	return progress.connected && !progress.writing;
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
		clock_steady_ns() + shared.settings.options.flush_interval_ms * MILLISECOND_NS;
	early_send_begin_interval(&self->early, is_early_send_useful(self));
	CALL_TRACER(self, collect);
	collect_chunks(self->phase == PHASE_GATHERING);
	seal_sources(self, SEAL_PLAIN);
}

static void set_paused(struct sender_thread *self, bool paused, uint64_t duration_ns)
{
	bool ends = paused && duration_ns && duration_ns < LIMIT_TIME_NS;
	self->resume_at_ns = ends ? clock_steady_ns() + duration_ns : 0;
	if (paused == self->paused)
		return;
	/* Whatever state holds until now must be on record before this one hides it. */
	seal_sources(self, SEAL_PLAIN);
	log_line(paused ? "paused" : "resumed");
	self->paused = paused;
	self->pause_changed_ns = clock_wall_ns();
	shared.process.paused_since_ns = paused ? self->pause_changed_ns : 0;
	shared.process.recording = paused ? 0 : shared.settings.traced;
}

/* A tracer that comes during a pause is paused too. */
static void align_tracer(struct sender_thread *self)
{
	if (!self->tracer || self->tracer_paused == self->paused)
		return;
	self->tracer_paused = self->paused;
	CALL_TRACER(self, pause, self->paused);
}

static void begin_round(struct sender_thread *self)
{
	self->phase = PHASE_GATHERING;
	self->flush_taken = self->flush_asked;
	CALL_TRACER(self, collect);
	collect_chunks(false);
	hurry(self);
}

static void take_order(struct sender_thread *self)
{
	struct source *source = NULL;
	struct order order;
	do
		source = source_after(source);
	while (source && !(source->sender && sender_next_order(source->sender, &order)));
	if (!source)
		return;

	self->ordering = source;
	self->answer.id = order.id;
	if (order.action == KPROF__ACTION__ACTION_PAUSE)
		set_paused(self, true, order.duration_ns);
	else if (order.action == KPROF__ACTION__ACTION_RESUME)
		set_paused(self, false, 0);
	else if (order.force)
		CALL_TRACER(self, force, &self->answer);
	align_tracer(self);
	begin_round(self);
}

static void answer_order(struct sender_thread *self)
{
	Kprof__OrderDone *answer = &self->answer;
	if (self->ordering && self->ordering->sender && !self->ordering->said_goodbye)
		sender_answer_order(self->ordering->sender, answer);
	for (size_t i = 0; i < answer->n_unfinished; i++)
		kprof__unfinished__free_unpacked(answer->unfinished[i], NULL);
	free(answer->unfinished);
	kprof__order_done__init(answer);
	self->ordering = NULL;
}

static void end_round(struct sender_thread *self, bool stored)
{
	answer_order(self);
	self->phase = PHASE_IDLE;
	shared_lock();
	struct process *process = &shared.process;
	*(stored ? &process->flush_stored : &process->flush_failed) = self->flush_taken;
	self->finished = process->closed && (!stored || !process->sources);
	if (self->finished)
		process->ending_done = ENDING_GOODBYE;
	pthread_cond_broadcast(&shared.answer);
	shared_unlock();
}

static void gather(struct sender_thread *self)
{
	if (!collect_chunks(true) || !seal_sources(self, SEAL_FLUSH))
		return;
	answer_order(self);
	for (struct source *source = NULL; (source = source_after(source));)
		if (source->sender)
			source->awaited_batch = sender_progress(source->sender).sealed_batch;
	self->phase = PHASE_STORING;
}

static struct source *first_awaited(void)
{
	struct source *source = source_after(NULL);
	while (source && (!source->sender ||
			  sender_progress(source->sender).stored_batch >= source->awaited_batch))
		source = source_after(source);
	return source;
}

static void stop_tracer(struct sender_thread *self)
{
	/* What is here goes out first, in case the tracer never returns. */
	collect_chunks(self->phase == PHASE_GATHERING);
	seal_sources(self, SEAL_PLAIN);
	hurry(self);
	CALL_TRACER(self, stop, !is_cut_off());
	self->tracer_stopped = true;
	shared_lock();
	shared.process.ending_done = ENDING_TRACER;
	pthread_cond_broadcast(&shared.answer);
	shared_unlock();
}

static void begin_goodbye(struct sender_thread *self)
{
	shared_lock();
	source_present();
	shared.process.closed = true;
	source_retire_present();
	shared_unlock();
	begin_round(self);
}

/* Whether the program's threads have all called pthread_exit, and only this one keeps it alive. */
static bool is_alone(struct sender_thread *self)
{
	if (clock_steady_ns() < self->next_loneliness_check_ns)
		return false;
	self->next_loneliness_check_ns = clock_steady_ns() + 200 * MILLISECOND_NS;
	/* A main thread that has ended has no program, but stays in the list, as do . and .. */
	char first;
	struct stat tasks;
	return readlink("/proc/self/exe", &first, 1) < 0 && errno == ENOENT &&
	       stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 4;
}

static void read_requests(struct sender_thread *self)
{
	bool alone = is_alone(self);
	shared_lock();
	if (alone)
		shared.process.ending_asked = ENDING_GOODBYE;
	shared.process.woken = false;
	self->tracer = shared.process.tracer;
	self->flush_asked = shared.process.flush_asked;
	self->ending_asked = shared.process.ending_asked;
	shared_unlock();
}

static void take_turn(struct sender_thread *self)
{
	read_requests(self);
	if (self->resume_at_ns && clock_steady_ns() >= self->resume_at_ns)
		set_paused(self, false, 0);
	align_tracer(self);
	if (self->ending_asked >= ENDING_TRACER && !self->tracer_stopped)
		stop_tracer(self);

	if (self->ending_asked == ENDING_GOODBYE &&
	    (!shared.process.closed || self->phase == PHASE_IDLE))
		begin_goodbye(self);
	else if (self->phase == PHASE_IDLE && self->flush_asked > self->flush_taken)
		begin_round(self);
	else if (clock_steady_ns() >= self->next_batch_ns)
		send_batch(self);
	else if (self->phase == PHASE_IDLE && clock_steady_ns() >= early_send_due_ns(&self->early))
		send_early(self);
	else
		chunks_deliver();

	poll_sources(self);
	if (self->phase != PHASE_GATHERING)
		take_order(self);
	if (self->phase == PHASE_GATHERING) {
		gather(self);
		poll_sources(self);
	}
	if (self->phase != PHASE_IDLE && is_cut_off())
		end_round(self, false);
	else if (self->phase == PHASE_STORING && !first_awaited())
		end_round(self, true);
}

static struct source *first_writing(void)
{
	struct source *source = source_after(NULL);
	while (source && !(source->sender && sender_progress(source->sender).writing))
		source = source_after(source);
	return source;
}

static void rest(struct sender_thread *self)
{
	struct source *busy = self->phase == PHASE_STORING ? first_awaited() : first_writing();
	uint64_t until_ns = early_send_due_ns(&self->early);
	if (self->phase != PHASE_IDLE)
		until_ns = clock_steady_ns() + GATHER_WAIT_NS;
	else if (until_ns > self->next_batch_ns)
		until_ns = self->next_batch_ns;
	shared_lock();
	struct process *process = &shared.process;
	bool asked = self->phase == PHASE_IDLE &&
		     (process->flush_asked > self->flush_taken || process->closed);
	while (!busy && !asked && !process->woken && shared_wait(&shared.work, until_ns))
		continue;
	bool woken = process->woken;
	shared_unlock();
	if (busy && !asked && !woken)
		source_poll(busy, SOCKET_WAIT_MS);
}

static void *run(void *unused)
{
	(void)unused;
	pthread_setname_np(pthread_self(), "kprof");
	struct sender_thread self = {.answer = KPROF__ORDER_DONE__INIT};
	/* The daemon is to know of this process even if the tracer never returns. */
	poll_sources(&self);
	for (take_turn(&self); !self.finished; take_turn(&self))
		rest(&self);
	return NULL;
}

int sender_thread_start(void)
{
	int rc = thread_start(run);
	if (rc < 0 && shared.process.source)
		source_announce(shared.process.source, &no_thread_status);
	return rc;
}

void sender_thread_finish_here(uint64_t deadline_ns)
{
	int cancelling;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
	/* A call into the tracer might never return, and nothing could then end the wait. */
	struct sender_thread self = {
		.answer = KPROF__ORDER_DONE__INIT, .tracer_stopped = true, .has_no_thread = true};
	for (take_turn(&self); !self.finished && clock_steady_ns() < deadline_ns; take_turn(&self))
		rest(&self);
	pthread_setcancelstate(cancelling, NULL);
}
