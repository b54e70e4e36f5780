/*
 * Runs the writer thread. It sleeps until a step is due, and then does those that are:
 *
 *     commit      runs the queued jobs in one transaction, so that they share one sync. It is due
 *                 0.8 s after the first job came, or at once for an urgent job or a large queue.
 *     call        runs one job of writer_call in its own transaction, after the queued ones.
 *     fold        adds new blocks to the rollups, within 5 s of a commit. The statistics of many
 *                 names wait longer, as fold/fold.c explains, except at a reload and at the end.
 *     search      finds the steps of jobs in the stored blocks, once a second or in a flood.
 *     retention   deletes what is too old, too much or cleared, once a second.
 *     summaries   merges past hours for long queries, once a second.
 *
 * Before any of them it looks whether the file is damaged or has gone, which recovery.c deals with.
 * Folding and retention work in bounded steps, so a commit never waits long behind them.
 *
 *     writer_submit --> queue --> taken --> committed --> job->done runs on the event loop
 *                                  ^   |
 *                                  +---+ the transaction failed: try again in 0.5 s
 *
 * A batch is acknowledged only by job->done, so while the store fails, programs keep their records.
 * After writer_hurry a failed job is given up, since the daemon is stopping.
 *
 * The lock guards the fields from `queue` to `failure`. It is never held during a transaction.
 */
#include "daemon/store/write/writer.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

#include "daemon/base/host_claim.h"
#include "daemon/base/log.h"
#include "daemon/names/class_patterns.h"
#include "daemon/store/write/recovery.h"
#include "proto/util/clock.h"
#include "proto/util/steady.h"

#define COMMIT_INTERVAL_NS (800 * MILLISECOND_NS)
/* This is half of what one user may have waiting, so they can go on sending during a commit. */
#define COMMIT_BYTES (32U << 20)
#define FOLD_INTERVAL_NS (5 * SECOND_NS)
/* A fold is due at once after this many bytes of batches, so that queries decode few. */
#define FOLD_BYTES (128U << 20)
#define RETENTION_INTERVAL_NS SECOND_NS
/* A daemon that stops has this long for summaries, and as long again as its last fold took. */
#define LAST_SUMMARIES_NS (3 * SECOND_NS)
#define RETRY_NS (500 * MILLISECOND_NS)
#define NEVER UINT64_MAX

struct call {
	struct writer_job *job;
	struct failure *failure;
	bool over;
	struct call *prev, *next;
};

struct writer {
	const struct store_file *file;
	struct loop_queue *loop_queue;
	pthread_t thread;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct writer_job *queue;
	size_t queued_bytes;
	struct call *calls;
	uint64_t commit_ns;
	/* Since these steady times the queue, and the taken jobs, have waited. They are 0 if there
	 * are none. */
	uint64_t queued_since_ns;
	uint64_t taken_since_ns;
	struct retention retention;
	char class_patterns[CLASS_PATTERNS_BYTES];
	bool has_classes;
	bool retention_changed;
	bool hurried;
	bool finishing;
	struct failure failure;

	/* Only the writer thread uses the remaining fields. Times are on the steady clock. */
	struct store *store;
	struct recovery recovery;
	/* This is the last error of a recovery that was logged, or 0. */
	int recovery_error;
	struct writer_job *taken;
	uint64_t retry_ns;
	uint64_t fold_ns;
	uint64_t fold_interval_ns;
	size_t unfolded_bytes;
	/* The next fold lets nothing wait. */
	bool folds_all;
	uint64_t search_ns;
	uint64_t retention_ns;
	uint64_t summaries_ns;
	/* This step is failing, and only its success ends the failure. */
	int (*failing_step)(struct writer *writer);
	/* It says why jobs were given up while the daemon stopped. */
	struct failure loss;
};

static uint64_t earlier(uint64_t a_ns, uint64_t b_ns)
{
	return a_ns < b_ns ? a_ns : b_ns;
}

static void complete_first(struct writer *writer, bool committed)
{
	struct writer_job *job = writer->taken;
	DL_DELETE(writer->taken, job);
	writer->unfolded_bytes += job->bytes;
	job->committed = committed;
	loop_queue_post(writer->loop_queue, &job->done);
}

/* Runs and commits as many of the taken jobs as fit one transaction. */
static int commit_step(struct writer *writer)
{
	struct writer_job *end = writer->taken;
	int rc = store_begin(writer->store, store_time_now());
	while (rc == 0 && end && (end == writer->taken || !store_is_full(writer->store))) {
		rc = end->run(end, writer->store);
		end = end->next;
	}
	if (rc == 0)
		rc = store_commit(writer->store);
	while (rc == 0 && writer->taken && writer->taken != end)
		complete_first(writer, true);
	if (store_steps_are_due(writer->store))
		writer->search_ns = 0;
	writer->fold_ns =
		writer->unfolded_bytes >= FOLD_BYTES
			? 0
			: earlier(writer->fold_ns, clock_steady_ns() + writer->fold_interval_ns);
	return rc;
}

static int fold_step(struct writer *writer)
{
	int rc = writer->folds_all ? store_fold(writer->store, store_time_now())
				   : store_fold_when_due(writer->store, store_time_now());
	if (rc == 0) {
		writer->folds_all = false;
		writer->unfolded_bytes = 0;
		writer->fold_ns = NEVER;
	} else {
		writer->fold_ns = rc > 0 ? 0 : clock_steady_ns() + RETRY_NS;
	}
	return rc;
}

/* It shares retention's timer while it has nothing to do, so it adds no wake-up. */
static int search_step(struct writer *writer)
{
	int rc = store_find_steps(writer->store, store_time_now());
	writer->search_ns = rc > 0 ? 0 : NEVER;
	writer->fold_ns = earlier(writer->fold_ns, clock_steady_ns() + writer->fold_interval_ns);
	return rc;
}

static int retention_step(struct writer *writer)
{
	int rc = store_apply_retention(writer->store, store_time_now());
	writer->retention_ns = rc > 0 ? 0 : clock_steady_ns() + RETENTION_INTERVAL_NS;
	return rc;
}

/* It shares retention's timer too. Its failure is not reported, since no record waits for it. */
static void summaries_step(struct writer *writer)
{
	host_claim_confirm();
	int rc = store_summarize(writer->store, store_time_now(), false);
	writer->summaries_ns = rc > 0 ? 0 : NEVER;
}

/* Runs a step, and logs once when writing starts to fail and once when it works again. */
static int attempt(struct writer *writer, int (*step)(struct writer *writer))
{
	host_claim_confirm();
	int rc = step(writer);
	if (rc >= 0 && writer->failing_step != step)
		return rc;
	if (rc < 0 && writer->failing_step && step != commit_step)
		return rc;

	const struct failure *failure = store_failure(writer->store);
	if (rc >= 0)
		log_info("writing %s again", writer->file->path);
	else if (!writer->failing_step)
		log_error("cannot write %s: %s; programs keep their records meanwhile,"
			  " and it will be tried again",
			  writer->file->path, failure->message);
	writer->failing_step = rc < 0 ? step : NULL;
	pthread_mutex_lock(&writer->lock);
	writer->failure = rc < 0 ? *failure : (struct failure){0};
	pthread_mutex_unlock(&writer->lock);
	return rc;
}

static void apply_retention(struct writer *writer);

static void look_after_file(struct writer *writer)
{
	if (recovery_is_due(&writer->recovery)) {
		int rc = recovery_run(&writer->recovery);
		if (rc < 0 && rc != writer->recovery_error)
			log_error("cannot go on with %s yet: %s", writer->file->path,
				  store_failure(writer->store)->message);
		writer->recovery_error = rc;
		/* The new file gets the settings, and may have blocks that are not folded. */
		pthread_mutex_lock(&writer->lock);
		if (rc == 0)
			apply_retention(writer);
		pthread_mutex_unlock(&writer->lock);
	}
	recovery_make_room(&writer->recovery);
}

static void commit_taken(struct writer *writer, bool hurried)
{
	int rc = 0;
	while (rc == 0 && writer->taken) {
		rc = attempt(writer, commit_step);
		look_after_file(writer);
		if ((rc == -EUCLEAN || rc == -ESTALE) && !writer->recovery_error)
			rc = attempt(writer, commit_step);
	}
	writer->retry_ns = rc < 0 && !hurried ? clock_steady_ns() + RETRY_NS : 0;
	if (rc < 0 && hurried)
		failure_set(&writer->loss, rc, "the last records could not be stored in %s: %s",
			    writer->file->path, store_failure(writer->store)->message);
	while (hurried && writer->taken)
		complete_first(writer, false);
	pthread_mutex_lock(&writer->lock);
	if (!writer->taken)
		writer->taken_since_ns = 0;
	pthread_mutex_unlock(&writer->lock);
}

static void answer_call(struct writer *writer, struct call *call)
{
	int rc = store_begin(writer->store, store_time_now());
	if (rc == 0)
		rc = call->job->run(call->job, writer->store);
	if (rc == 0)
		rc = store_commit(writer->store);
	if (rc < 0)
		failure_set(call->failure, rc == -EINVAL ? -EIO : rc, "cannot write %s: %s",
			    writer->file->path, store_failure(writer->store)->message);
	writer->retention_ns = 0;

	pthread_mutex_lock(&writer->lock);
	DL_DELETE(writer->calls, call);
	call->over = true;
	pthread_cond_broadcast(&writer->changed);
	pthread_mutex_unlock(&writer->lock);
}

/* This is for assertions: it cannot tell which thread holds the lock. */
static __attribute__((unused)) bool is_locked(struct writer *writer)
{
	if (pthread_mutex_trylock(&writer->lock) != 0)
		return true;
	pthread_mutex_unlock(&writer->lock);
	return false;
}

static uint64_t commit_due_ns(struct writer *writer)
{
	assert(is_locked(writer));
	if (!writer->taken && !writer->queue)
		return NEVER;
	if (writer->hurried || writer->calls)
		return 0;
	return writer->taken ? writer->retry_ns : writer->commit_ns;
}

static void wait_until_due(struct writer *writer)
{
	assert(is_locked(writer));
	while (!writer->calls && !writer->finishing && !writer->retention_changed) {
		uint64_t due_ns = earlier(earlier(commit_due_ns(writer), writer->search_ns),
					  earlier(writer->fold_ns, writer->retention_ns));
		if (earlier(due_ns, writer->summaries_ns) <= clock_steady_ns())
			return;
		steady_wait(&writer->changed, &writer->lock, due_ns);
	}
}

/* Blocks can expire only once they are folded, so a short keep_records speeds the fold up. */
static void apply_retention(struct writer *writer)
{
	assert(is_locked(writer));
	uint64_t records_ns = writer->retention.records_ns;
	store_set_retention(writer->store, &writer->retention);
	if (writer->has_classes)
		store_set_classes(writer->store, writer->class_patterns);
	writer->fold_interval_ns =
		records_ns ? earlier(records_ns, FOLD_INTERVAL_NS) : FOLD_INTERVAL_NS;
	writer->retention_changed = false;
	writer->folds_all = true;
	writer->fold_ns = writer->retention_ns = 0;
}

static void log_clock_step(struct writer *writer)
{
	int64_t step_ns = store_take_clock_step_ns(writer->store);
	if (step_ns)
		log_info("the wall clock has jumped %s by %.0f s%s; the age of stored data"
			 " does not follow it",
			 step_ns > 0 ? "ahead" : "back", (double)llabs(step_ns) / SECOND_NS,
			 step_ns > 0 ? ", or the machine was off for that long" : "");
}

static bool run_due_steps(struct writer *writer)
{
	pthread_mutex_lock(&writer->lock);
	wait_until_due(writer);
	if (writer->retention_changed)
		apply_retention(writer);
	bool commit = commit_due_ns(writer) <= clock_steady_ns();
	if (commit) {
		DL_CONCAT(writer->taken, writer->queue);
		writer->taken_since_ns = writer->taken_since_ns ?: writer->queued_since_ns;
		writer->queued_since_ns = 0;
		writer->queue = NULL;
		writer->queued_bytes = 0;
	}
	struct call *call = writer->calls;
	bool hurried = writer->hurried;
	bool finishing = writer->finishing;
	pthread_mutex_unlock(&writer->lock);

	host_claim_confirm();
	look_after_file(writer);
	if (commit)
		commit_taken(writer, hurried);
	if (call)
		answer_call(writer, call);
	if (writer->fold_ns <= clock_steady_ns())
		attempt(writer, fold_step);
	if (earlier(writer->search_ns, writer->retention_ns) <= clock_steady_ns())
		attempt(writer, search_step);
	if (!writer->failing_step &&
	    earlier(writer->summaries_ns, writer->retention_ns) <= clock_steady_ns())
		summaries_step(writer);
	else
		writer->summaries_ns = NEVER;
	if (writer->retention_ns <= clock_steady_ns())
		attempt(writer, retention_step);
	log_clock_step(writer);
	return !finishing;
}

/* A private daemon has no later time in which to find steps, also of a program that was killed. */
static void find_remaining_steps(struct writer *writer)
{
	struct store *store = writer->store;
	if (store_begin(store, store_time_now()) == 0 && store_flush_steps(store, NULL, NULL) == 0)
		store_commit(store);
	while (search_step(writer) > 0)
		continue;
}

/* The file may next be read with --db, which cannot make summaries. */
static void make_remaining_summaries(struct writer *writer, uint64_t fold_took_ns)
{
	uint64_t deadline_ns = clock_steady_ns() + LAST_SUMMARIES_NS + fold_took_ns;
	while (!writer->failing_step &&
	       store_summarize(writer->store, store_time_now(), true) > 0 &&
	       clock_steady_ns() < deadline_ns)
		continue;
}

static void *run(void *context)
{
	struct writer *writer = context;
	while (run_due_steps(writer))
		continue;
	if (writer->file->mode == FILE_SHARED)
		find_remaining_steps(writer);
	writer->folds_all = true;
	uint64_t fold_began_ns = clock_steady_ns();
	while (fold_step(writer) > 0)
		continue;
	uint64_t fold_took_ns = clock_steady_ns() - fold_began_ns;
	/* A private daemon has no later time in which to delete what was cleared. */
	while (writer->file->mode == FILE_SHARED && retention_step(writer) > 0)
		continue;
	make_remaining_summaries(writer, fold_took_ns);
	/* Closing the store checkpoints, which must not go into a file that has replaced it. */
	look_after_file(writer);
	return NULL;
}

static void writer_free(struct writer *writer)
{
	host_claim_confirm();
	recovery_release(&writer->recovery);
	store_free(writer->store);
	pthread_cond_destroy(&writer->changed);
	free(writer);
}

int writer_start(const struct store_file *file, const struct retention *retention,
		 const char *class_patterns, const struct store_observer *observer,
		 struct loop_queue *loop_queue, struct writer **out, struct failure *failure)
{
	struct writer *writer = malloc(sizeof(*writer));
	if (!writer)
		return failure_from_code(failure, -ENOMEM);
	*writer = (struct writer){.file = file,
				  .loop_queue = loop_queue,
				  .lock = PTHREAD_MUTEX_INITIALIZER,
				  .retention = *retention,
				  .retention_changed = true};
	steady_init(&writer->changed);

	writer->store = store_new(file, retention);
	int rc = writer->store ? recovery_open(&writer->recovery, writer->store, failure)
			       : failure_from_code(failure, -ENOMEM);
	if (rc == 0 && class_patterns) {
		/* The first query must see them. If this fails, a later commit stores them. */
		writer_set_classes(writer, class_patterns);
		store_set_classes(writer->store, class_patterns);
		store_save_settings(writer->store, store_time_now());
	}
	if (rc == 0) {
		store_observe(writer->store, observer);
		rc = failure_from_code(failure,
				       -pthread_create(&writer->thread, NULL, run, writer));
	}
	if (rc < 0)
		writer_free(writer);
	else
		*out = writer;
	return rc;
}

static void raise_flag(struct writer *writer, bool *flag)
{
	pthread_mutex_lock(&writer->lock);
	*flag = true;
	pthread_cond_broadcast(&writer->changed);
	pthread_mutex_unlock(&writer->lock);
}

void writer_hurry(struct writer *writer)
{
	if (writer)
		raise_flag(writer, &writer->hurried);
}

int writer_finish(struct writer *writer, struct failure *failure)
{
	if (!writer)
		return 0;
	raise_flag(writer, &writer->finishing);
	pthread_join(writer->thread, NULL);
	int rc = writer->loss.code;
	if (rc < 0)
		failure_set(failure, rc, "%s", writer->loss.message);
	writer_free(writer);
	return rc;
}

void writer_submit(struct writer *writer, struct writer_job *job)
{
	pthread_mutex_lock(&writer->lock);
	uint64_t before_ns = writer->queue ? writer->commit_ns : NEVER;
	if (!writer->queue)
		writer->queued_since_ns = clock_steady_ns();
	DL_APPEND(writer->queue, job);
	writer->queued_bytes += job->bytes;
	bool now = job->urgent || writer->queued_bytes >= COMMIT_BYTES;
	writer->commit_ns = now ? 0 : earlier(before_ns, clock_steady_ns() + COMMIT_INTERVAL_NS);
	if (writer->commit_ns < before_ns)
		pthread_cond_broadcast(&writer->changed);
	pthread_mutex_unlock(&writer->lock);
}

int writer_call(struct writer *writer, struct writer_job *job, struct failure *failure)
{
	/* The writer thread would wait for itself. */
	assert(!pthread_equal(pthread_self(), writer->thread));
	struct call call = {.job = job, .failure = failure};
	pthread_mutex_lock(&writer->lock);
	DL_APPEND(writer->calls, &call);
	pthread_cond_broadcast(&writer->changed);
	while (!call.over)
		pthread_cond_wait(&writer->changed, &writer->lock);
	pthread_mutex_unlock(&writer->lock);
	return failure->code;
}

static int do_nothing(struct writer_job *job, struct store *store)
{
	(void)job;
	(void)store;
	return 0;
}

int writer_await_recovery(struct writer *writer, struct failure *failure)
{
	return writer_call(writer, &(struct writer_job){.run = do_nothing}, failure);
}

void writer_set_retention(struct writer *writer, const struct retention *retention)
{
	pthread_mutex_lock(&writer->lock);
	writer->retention = *retention;
	pthread_mutex_unlock(&writer->lock);
	raise_flag(writer, &writer->retention_changed);
}

void writer_set_classes(struct writer *writer, const char *patterns)
{
	pthread_mutex_lock(&writer->lock);
	snprintf(writer->class_patterns, sizeof(writer->class_patterns), "%s", patterns);
	writer->has_classes = true;
	pthread_mutex_unlock(&writer->lock);
	raise_flag(writer, &writer->retention_changed);
}

struct writer_state writer_state(struct writer *writer)
{
	pthread_mutex_lock(&writer->lock);
	struct writer_state state = {.max_disk_bytes = writer->retention.max_disk_bytes,
				     .failure = writer->failure};
	uint64_t since_ns = writer->taken_since_ns ?: writer->queued_since_ns;
	state.steps_cpu_ns = store_steps_cpu_ns(writer->store);
	state.wait_ns = since_ns ? clock_steady_ns() - since_ns + 1 : 0;
	pthread_mutex_unlock(&writer->lock);
	return state;
}
