/* Owns one source's sender: makes it, feeds it, and replaces it after a refusal. */
#include "client-lib/process/source.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <unistd.h>

#include "client-lib/base/lock.h"
#include "client-lib/base/log.h"
#include "client-lib/buffer/budget.h"
#include "client-lib/collectives/matching.h"
#include "client-lib/process/switches.h"
#include "proto/util/clock.h"
#include "proto/util/hash.h"

/* A source with nothing queued counts as this much, so the budget also bounds their number. */
#define SOURCE_BYTES (32U << 10)
#define FIRST_RETRY_NS (100 * MILLISECOND_NS)
#define MAX_RETRY_DOUBLINGS 9

struct source *source_new(const struct identity *identity)
{
	if (!budget_reserve(SOURCE_BYTES))
		return NULL;
	struct source *source = calloc(1, sizeof(*source));
	if (!source || !(source->hello = identity_hello(identity))) {
		free(source);
		budget_release(SOURCE_BYTES);
		return NULL;
	}
	source->began_ns = source->hello->began_ns = clock_wall_ns();
	source->hello->has_began_ns = true;
	source->hello->has_knows_policy = source->hello->knows_policy = true;
	source->hello->has_untraced = source->hello->untraced = switches.untraced_reason != NULL;
	return source;
}

void source_free(struct source *source)
{
	budget_release(SOURCE_BYTES);
	kprof__hello__free_unpacked(source->hello, NULL);
	free(source);
}

static void update_budget(struct source *source)
{
	size_t bytes = source->sender ? sender_progress(source->sender).queued_bytes : 0;
	budget_resize(source->budgeted_bytes, bytes);
	source->budgeted_bytes = bytes;
}

static void make_id(uint8_t id[SOURCE_ID_BYTES])
{
	if (getrandom(id, SOURCE_ID_BYTES, GRND_NONBLOCK) == SOURCE_ID_BYTES)
		return;
	/* A sandbox may refuse that call. The kernel gave the program random bytes at its start. */
	uint64_t seed[5] = {clock_wall_ns(), clock_steady_ns(), (uint64_t)getpid()};
	const void *random =
		(const void *)getauxval(AT_RANDOM); // NOLINT(performance-no-int-to-ptr)
	if (random)
		memcpy(&seed[3], random, 2 * sizeof(*seed));
	XXH128_hash_t hash = XXH3_128bits(seed, sizeof(seed));
	memcpy(id, &hash, SOURCE_ID_BYTES);
}

static void replace_sender(struct source *source, struct sender *sender)
{
	lock_acquire();
	struct sender *old = source->sender;
	source->sender = sender;
	lock_release();
	sender_free(old);
	update_budget(source);
}

static struct sender *new_sender(struct source *source)
{
	/* The rest of the budget is for the threads' buffers. */
	struct sender_options options = {
		.dir = switches.settings.options.dir,
		.max_queued_bytes = budget_limit_bytes() / 2,
	};
	make_id(source->hello->source_id.data);
	struct sender *sender;
	return sender_new(&options, source->hello, &sender) == 0 ? sender : NULL;
}

struct sender *source_sender(struct source *source)
{
	if (!source->sender)
		replace_sender(source, new_sender(source));
	return source->sender;
}

void source_drop_sender(struct source *source)
{
	replace_sender(source, NULL);
}

void source_read_chunk(struct chunk *chunk)
{
	ASSERT_UNLOCKED();
	struct sender *sender = source_sender(chunk->source);
	if (!sender) {
		chunk_count_as_lost(chunk, &chunk->source->lost);
		return;
	}
	chunk_send_records(chunk, sender);
	matching_read_chunk(chunk);
	update_budget(chunk->source);
	/* The daemon can take the first batches while the later ones are made. */
	if (sender_progress(sender).writing)
		sender_poll(sender, 0);
}

static int send_status(struct source *source, const struct tracing_status *status)
{
	struct tracing_status *sent = &source->status_sent;
	if (status->state == sent->state && status->reason == sent->reason)
		return 0;
	/* States must not overlap, nor reach back before the source. */
	uint64_t earliest_ns = sent->since_ns ? sent->since_ns + 1 : source->began_ns;
	uint64_t since_ns = status->since_ns > earliest_ns ? status->since_ns : earliest_ns;
	int rc = sender_add_state(source->sender, status->state, since_ns, status->reason);
	if (rc == 0) {
		*sent = *status;
		sent->since_ns = since_ns;
	}
	return rc;
}

static void send_loss(void *context, struct lost_records lost)
{
	sender_add_lost_records(context, lost);
}

int source_seal(struct source *source, const struct tracing_status *status, enum seal seal)
{
	ASSERT_UNLOCKED();
	loss_counter_take(&source->lost, send_loss, source->sender);
	int rc = send_status(source, status);
	if (rc == 0)
		rc = gpu_info_send(source->sender, &source->gpu_info_sent);
	if (rc == 0)
		rc = span_queue_send(&source->spans, source->sender);
	if (rc == 0)
		rc = mark_queue_send(&source->marks, source->sender);
	if (rc == 0)
		rc = sender_seal(source->sender, seal);
	source->said_goodbye = rc == 0 && seal == SEAL_GOODBYE;
	update_budget(source);
	return rc;
}

static void start_over(struct source *source)
{
	struct sender *sender = source->sender;
	log_line("the daemon refused this source: %s", sender_error(sender));
	uint64_t now_ns = clock_wall_ns();
	uint64_t since_ns = sender_unstored_since_ns(sender);
	loss_counter_add(&source->lost,
			 (struct lost_records){KPROF__LOSS_CAUSE__LOSS_LIMIT,
					       sender_unstored_records(sender),
					       since_ns < now_ns ? since_ns : now_ns, now_ns});
	if (sender_progress(sender).stored_batch)
		source->refusals = 0;
	source->retry_at_ns = clock_steady_ns() + (FIRST_RETRY_NS << source->refusals);
	source->refusals += source->refusals < MAX_RETRY_DOUBLINGS;

	source_drop_sender(source);
	source->gpu_info_sent = (struct gpu_info_sent){0};
	source->status_sent = (struct tracing_status){0};
	source->communicators_sent = 0;
	source->awaited_batch = 0;
	source->said_goodbye = source->connected = false;
}

static bool is_waiting_to_retry(const struct source *source)
{
	return source->retry_at_ns && clock_steady_ns() < source->retry_at_ns;
}

/* Returns false once the daemon has refused the source, and again at every later call. */
static bool poll_sender(struct source *source, int timeout_ms)
{
	bool was_absent = sender_progress(source->sender).absent;
	if (sender_poll(source->sender, timeout_ms) < 0)
		return false;
	struct sender_progress progress = sender_progress(source->sender);
	if (progress.connected && !source->connected)
		log_line("connected to the daemon in %s", switches.settings.options.dir);
	else if ((!progress.connected && source->connected) || (progress.absent && !was_absent))
		log_line("keeping records until a daemon answers: %s",
			 sender_error(source->sender));
	source->connected = progress.connected;
	update_budget(source);
	return true;
}

void source_poll(struct source *source, int timeout_ms)
{
	ASSERT_UNLOCKED();
	if (!is_waiting_to_retry(source) && source_sender(source) &&
	    !poll_sender(source, timeout_ms))
		start_over(source);
}

void source_announce(struct source *source, const struct tracing_status *status)
{
	ASSERT_LOCKED();
	/* This is the program's thread, and cancelled in a socket call it would keep the lock. */
	int cancel_state;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	int program_errno = errno;
	if (!source->sender)
		source->sender = new_sender(source);
	if (source->sender) {
		if (status && send_status(source, status) == 0)
			sender_seal(source->sender, SEAL_PLAIN);
		poll_sender(source, 0);
	}
	errno = program_errno;
	pthread_setcancelstate(cancel_state, NULL);
}

bool source_is_cut_off(const struct source *source)
{
	return is_waiting_to_retry(source) ||
	       (source->sender && sender_progress(source->sender).absent);
}

bool source_is_done(const struct source *source)
{
	if (!source->said_goodbye)
		return false;
	struct sender_progress progress = sender_progress(source->sender);
	return progress.stored_batch >= progress.sealed_batch;
}
