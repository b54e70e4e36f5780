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

struct courier {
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

#define CALL_TRACER(courier, operation, ...)                                            \
	do {                                                                            \
		if (!(courier)->tracer || !(courier)->tracer->operation ||              \
		    (courier)->tracer_stopped)                                          \
			break;                                                          \
		shared.process.needless_call_ns = is_cut_off() ? clock_steady_ns() : 0; \
		(courier)->tracer->operation(__VA_ARGS__);                              \
		shared.process.needless_call_ns = 0;                                    \
	} while (0)

static struct tracing_status tracing_status(const struct courier *courier)
{
	if (courier->has_no_thread)
		return no_thread_status;
	struct tracing_status status = {.state = KPROF__TRACING_STATE__STATE_TRACING};
	if (courier->paused)
		status.state = KPROF__TRACING_STATE__STATE_PAUSED;
	else if (courier->tracer)
		status = courier->tracer->status();
	if (status.state == KPROF__TRACING_STATE__STATE_TRACING && shared.shortfall) {
		status.state = KPROF__TRACING_STATE__STATE_PARTIAL;
		status.reason = shared.shortfall;
	}
	if (status.since_ns < courier->pause_changed_ns)
		status.since_ns = courier->pause_changed_ns;
	return status;
}

static bool seal_sources(const struct courier *courier, enum seal seal)
{
	struct tracing_status status = tracing_status(courier);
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

static void poll_sources(struct courier *courier)
{
	size_t index = 0;
	for (struct source *source = source_after(NULL), *next; source; source = next) {
		next = source_after(source);
		if (index++ < SOURCE_MAX_RETIRED_CONNECTIONS || !next)
			source_poll(source, 0);
		bool ordering = source == courier->ordering;
		if (source_remove_if_done(source) && ordering)
			courier->ordering = NULL;
	}
}

/* Tries to connect at once. */
static void hurry(struct courier *courier)
{
	for (struct source *source = NULL; (source = source_after(source));)
		if (source->sender)
			sender_hurry(source->sender);
	poll_sources(courier);
}

/*
 * Small batches only take room unless a daemon reads them at once. A process that traces a GPU is
 * left alone, since its tracer gives up records only at the regular batch.
 */
static bool is_early_send_useful(const struct courier *courier)
{
	const struct source *source = shared.process.source;
	if (courier->tracer || !source || !source->sender)
		return false;
	struct sender_progress progress = sender_progress(source->sender);
	return progress.connected && !progress.writing;
}

static void send_early(struct courier *courier)
{
	early_send_begin(&courier->early, is_early_send_useful(courier));
	collect_chunks(false);
	seal_sources(courier, SEAL_PLAIN);
}

static void send_batch(struct courier *courier)
{
	courier->next_batch_ns =
		clock_steady_ns() + shared.settings.options.flush_interval_ms * MILLISECOND_NS;
	early_send_begin_interval(&courier->early, is_early_send_useful(courier));
	CALL_TRACER(courier, collect);
	collect_chunks(courier->phase == PHASE_GATHERING);
	seal_sources(courier, SEAL_PLAIN);
}

static void set_paused(struct courier *courier, bool paused, uint64_t duration_ns)
{
	bool ends = paused && duration_ns && duration_ns < LIMIT_TIME_NS;
	courier->resume_at_ns = ends ? clock_steady_ns() + duration_ns : 0;
	if (paused == courier->paused)
		return;
	/* Whatever state holds until now must be on record before this one hides it. */
	seal_sources(courier, SEAL_PLAIN);
	log_line(paused ? "paused" : "resumed");
	courier->paused = paused;
	courier->pause_changed_ns = clock_wall_ns();
	shared.process.paused_since_ns = paused ? courier->pause_changed_ns : 0;
	shared.process.recording = paused ? 0 : shared.settings.traced;
}

/* A tracer that comes during a pause is paused too. */
static void align_tracer(struct courier *courier)
{
	if (!courier->tracer || courier->tracer_paused == courier->paused)
		return;
	courier->tracer_paused = courier->paused;
	CALL_TRACER(courier, pause, courier->paused);
}

static void begin_round(struct courier *courier)
{
	courier->phase = PHASE_GATHERING;
	courier->flush_taken = courier->flush_asked;
	CALL_TRACER(courier, collect);
	collect_chunks(false);
	hurry(courier);
}

static void take_order(struct courier *courier)
{
	struct source *source = NULL;
	struct order order;
	do
		source = source_after(source);
	while (source && !(source->sender && sender_next_order(source->sender, &order)));
	if (!source)
		return;

	courier->ordering = source;
	courier->answer.id = order.id;
	if (order.action == KPROF__ACTION__ACTION_PAUSE)
		set_paused(courier, true, order.duration_ns);
	else if (order.action == KPROF__ACTION__ACTION_RESUME)
		set_paused(courier, false, 0);
	else if (order.force)
		CALL_TRACER(courier, force, &courier->answer);
	align_tracer(courier);
	begin_round(courier);
}

static void answer_order(struct courier *courier)
{
	Kprof__OrderDone *answer = &courier->answer;
	if (courier->ordering && courier->ordering->sender && !courier->ordering->said_goodbye)
		sender_answer_order(courier->ordering->sender, answer);
	for (size_t i = 0; i < answer->n_unfinished; i++)
		kprof__unfinished__free_unpacked(answer->unfinished[i], NULL);
	free(answer->unfinished);
	kprof__order_done__init(answer);
	courier->ordering = NULL;
}

static void end_round(struct courier *courier, bool stored)
{
	answer_order(courier);
	courier->phase = PHASE_IDLE;
	shared_lock();
	struct process *process = &shared.process;
	*(stored ? &process->flush_stored : &process->flush_failed) = courier->flush_taken;
	courier->finished = process->closed && (!stored || !process->sources);
	if (courier->finished)
		process->ending_done = ENDING_GOODBYE;
	pthread_cond_broadcast(&shared.answer);
	shared_unlock();
}

static void gather(struct courier *courier)
{
	if (!collect_chunks(true) || !seal_sources(courier, SEAL_FLUSH))
		return;
	answer_order(courier);
	for (struct source *source = NULL; (source = source_after(source));)
		if (source->sender)
			source->awaited_batch = sender_progress(source->sender).sealed_batch;
	courier->phase = PHASE_STORING;
}

static struct source *first_awaited(void)
{
	struct source *source = source_after(NULL);
	while (source && (!source->sender ||
			  sender_progress(source->sender).stored_batch >= source->awaited_batch))
		source = source_after(source);
	return source;
}

static void stop_tracer(struct courier *courier)
{
	/* What is here goes out first, in case the tracer never returns. */
	collect_chunks(courier->phase == PHASE_GATHERING);
	seal_sources(courier, SEAL_PLAIN);
	hurry(courier);
	CALL_TRACER(courier, stop, !is_cut_off());
	courier->tracer_stopped = true;
	shared_lock();
	shared.process.ending_done = ENDING_TRACER;
	pthread_cond_broadcast(&shared.answer);
	shared_unlock();
}

static void begin_goodbye(struct courier *courier)
{
	shared_lock();
	source_present();
	shared.process.closed = true;
	source_retire_present();
	shared_unlock();
	begin_round(courier);
}

/* Whether the program's threads have all called pthread_exit, and only this one keeps it alive. */
static bool is_alone(struct courier *courier)
{
	if (clock_steady_ns() < courier->next_loneliness_check_ns)
		return false;
	courier->next_loneliness_check_ns = clock_steady_ns() + 200 * MILLISECOND_NS;
	/* A main thread that has ended has no program, but stays in the list, as do . and .. */
	char first;
	struct stat tasks;
	return readlink("/proc/self/exe", &first, 1) < 0 && errno == ENOENT &&
	       stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 4;
}

static void read_requests(struct courier *courier)
{
	bool alone = is_alone(courier);
	shared_lock();
	if (alone)
		shared.process.ending_asked = ENDING_GOODBYE;
	shared.process.roused = false;
	courier->tracer = shared.process.tracer;
	courier->flush_asked = shared.process.flush_asked;
	courier->ending_asked = shared.process.ending_asked;
	shared_unlock();
}

static void take_turn(struct courier *courier)
{
	read_requests(courier);
	if (courier->resume_at_ns && clock_steady_ns() >= courier->resume_at_ns)
		set_paused(courier, false, 0);
	align_tracer(courier);
	if (courier->ending_asked >= ENDING_TRACER && !courier->tracer_stopped)
		stop_tracer(courier);

	if (courier->ending_asked == ENDING_GOODBYE &&
	    (!shared.process.closed || courier->phase == PHASE_IDLE))
		begin_goodbye(courier);
	else if (courier->phase == PHASE_IDLE && courier->flush_asked > courier->flush_taken)
		begin_round(courier);
	else if (clock_steady_ns() >= courier->next_batch_ns)
		send_batch(courier);
	else if (courier->phase == PHASE_IDLE &&
		 clock_steady_ns() >= early_send_due_ns(&courier->early))
		send_early(courier);
	else
		chunks_deliver();

	poll_sources(courier);
	if (courier->phase != PHASE_GATHERING)
		take_order(courier);
	if (courier->phase == PHASE_GATHERING) {
		gather(courier);
		poll_sources(courier);
	}
	if (courier->phase != PHASE_IDLE && is_cut_off())
		end_round(courier, false);
	else if (courier->phase == PHASE_STORING && !first_awaited())
		end_round(courier, true);
}

static struct source *first_writing(void)
{
	struct source *source = source_after(NULL);
	while (source && !(source->sender && sender_progress(source->sender).writing))
		source = source_after(source);
	return source;
}

static void rest(struct courier *courier)
{
	struct source *busy = courier->phase == PHASE_STORING ? first_awaited() : first_writing();
	uint64_t until_ns = early_send_due_ns(&courier->early);
	if (courier->phase != PHASE_IDLE)
		until_ns = clock_steady_ns() + GATHER_WAIT_NS;
	else if (until_ns > courier->next_batch_ns)
		until_ns = courier->next_batch_ns;
	shared_lock();
	struct process *process = &shared.process;
	bool asked = courier->phase == PHASE_IDLE &&
		     (process->flush_asked > courier->flush_taken || process->closed);
	while (!busy && !asked && !process->roused && shared_wait(&shared.work, until_ns))
		continue;
	bool roused = process->roused;
	shared_unlock();
	if (busy && !asked && !roused)
		source_poll(busy, SOCKET_WAIT_MS);
}

static void *run(void *unused)
{
	(void)unused;
	pthread_setname_np(pthread_self(), "kprof");
	struct courier courier = {.answer = KPROF__ORDER_DONE__INIT};
	/* The daemon is to know of this process even if the tracer never returns. */
	poll_sources(&courier);
	for (take_turn(&courier); !courier.finished; take_turn(&courier))
		rest(&courier);
	return NULL;
}

int courier_start(void)
{
	int rc = thread_start(run);
	if (rc < 0 && shared.process.source)
		source_announce(shared.process.source, &no_thread_status);
	return rc;
}

void courier_finish_without_thread(uint64_t deadline_ns)
{
	int cancelling;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
	/* A call into the tracer might never return, and nothing could then end the wait. */
	struct courier courier = {
		.answer = KPROF__ORDER_DONE__INIT, .tracer_stopped = true, .has_no_thread = true};
	for (take_turn(&courier); !courier.finished && clock_steady_ns() < deadline_ns;
	     take_turn(&courier))
		rest(&courier);
	pthread_setcancelstate(cancelling, NULL);
}
