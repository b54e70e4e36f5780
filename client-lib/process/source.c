#include "client-lib/process/source.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <unistd.h>
#include <utlist.h>

#include "client-lib/base/log.h"
#include "client-lib/process/shared.h"
#include "proto/util/clock.h"
#include "proto/util/hash.h"

/* What a source costs with nothing queued, so that the cap also bounds their number. */
#define SOURCE_BYTES (32U << 10)
#define FIRST_REST_NS (100 * MILLISECOND_NS)
#define MAX_REST_DOUBLINGS 9

struct span {
	struct span *prev;
	struct span *next;
	uint32_t number;
	uint64_t from_ns;
	uint64_t to_ns;
	bool opening_sent;
};

/* One that finds no room is not known to the daemon at all, which is better than having no end. */
void source_open_span(struct source *source)
{
	struct span *span = calloc(1, sizeof(*span));
	if (!span || !shared_reserve(sizeof(*span))) {
		free(span);
		return;
	}
	span->number = shared.process.span_count - 1;
	span->from_ns = shared.process.span_from_ns;
	DL_APPEND(source->spans, span);
}

void source_close_span(struct source *source, uint64_t to_ns)
{
	struct span *last = source->spans ? source->spans->prev : NULL;
	if (last && !last->to_ns)
		last->to_ns = to_ns;
}

/* Needs the lock. */
static void forget_first_span(struct source *source)
{
	struct span *span = source->spans;
	DL_DELETE(source->spans, span);
	shared.process.held_bytes -= sizeof(*span);
	free(span);
}

static bool has_connection_to_spare(void)
{
	size_t count = 0;
	for (const struct source *source = shared.process.sources; source; source = source->next)
		if (++count > SOURCE_MAX_RETIRED_CONNECTIONS)
			return false;
	return true;
}

struct source *source_present(void)
{
	struct process *process = &shared.process;
	if (process->source || process->closed || !shared_reserve(SOURCE_BYTES))
		return process->source;

	struct source *source = calloc(1, sizeof(*source));
	if (!source || !(source->hello = identity_hello(&shared.identity))) {
		free(source);
		process->held_bytes -= SOURCE_BYTES;
		return NULL;
	}
	source->began_ns = source->hello->began_ns = clock_wall_ns();
	source->hello->has_began_ns = true;
	if (has_connection_to_spare())
		source_announce(source, NULL);
	DL_APPEND(process->sources, source);
	if (process->span_open)
		source_open_span(source);
	process->source = source;
	return source;
}

static void count_for_source(void *context, struct lost_records lost)
{
	struct source *source = context;
	loss_counter_add(&source->lost, lost);
}

static void take_process_losses(struct source *source)
{
	loss_counter_take(&shared.process.lost, count_for_source, source);
}

void source_retire_present(void)
{
	if (shared.process.source)
		take_process_losses(shared.process.source);
	shared.process.source = NULL;
}

struct source *source_after(const struct source *source)
{
	shared_lock();
	struct source *next = source ? source->next : shared.process.sources;
	shared_unlock();
	return next;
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
	shared_lock();
	struct sender *old = source->sender;
	source->sender = sender;
	shared_unlock();
	sender_free(old);
	source_update_budget(source);
}

static struct sender *new_sender(struct source *source)
{
	/* The rest of the cap is for the threads' buffers. */
	struct sender_options options = {
		.dir = shared.settings.options.dir,
		.max_queued_bytes = shared.settings.options.buffer_bytes / 2,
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

void source_update_budget(struct source *source)
{
	size_t bytes = source->sender ? sender_progress(source->sender).queued_bytes : 0;
	shared.process.held_bytes += bytes - source->budgeted_bytes;
	source->budgeted_bytes = bytes;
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

static int send_devices(struct source *source, size_t device_count)
{
	for (; source->devices_sent < device_count; source->devices_sent++) {
		int rc = sender_add_device(source->sender, shared.devices[source->devices_sent]);
		if (rc < 0)
			return rc;
	}
	return 0;
}

static int send_versions(struct source *source)
{
	shared_lock();
	Kprof__Versions versions = shared.process.versions;
	unsigned changes = shared.process.version_changes;
	shared_unlock();
	if (changes == source->version_changes_sent)
		return 0;
	int rc = sender_set_versions(source->sender, &versions);
	if (rc == 0)
		source->version_changes_sent = changes;
	return rc;
}

static int send_spans(struct source *source)
{
	for (;;) {
		shared_lock();
		struct span first = source->spans ? *source->spans : (struct span){0};
		shared_unlock();
		if (!first.from_ns || (!first.to_ns && first.opening_sent))
			return 0;
		int rc = sender_add_span(source->sender, first.number, first.from_ns, first.to_ns);
		if (rc < 0)
			return rc;
		shared_lock();
		source->spans->opening_sent = true;
		if (first.to_ns)
			forget_first_span(source);
		shared_unlock();
	}
}

static void send_loss(void *context, struct lost_records lost)
{
	sender_add_lost_records(context, lost);
}

int source_seal(struct source *source, const struct tracing_status *status, enum seal seal)
{
	if (source->said_goodbye)
		return 0;
	if (!source_sender(source))
		return -ENOMEM;

	shared_lock();
	bool present = source == shared.process.source;
	if (present || shared.process.closed)
		take_process_losses(source);
	size_t device_count = shared.device_count;
	shared_unlock();
	if (!present && source->chunks == 0)
		seal = SEAL_GOODBYE;

	loss_counter_take(&source->lost, send_loss, source->sender);
	int rc = send_status(source, status);
	if (rc == 0)
		rc = send_devices(source, device_count);
	if (rc == 0)
		rc = send_versions(source);
	if (rc == 0)
		rc = send_spans(source);
	if (rc == 0)
		rc = sender_seal(source->sender, seal);
	source->said_goodbye = rc == 0 && seal == SEAL_GOODBYE;
	source_update_budget(source);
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
	source->resting_until_ns = clock_steady_ns() + (FIRST_REST_NS << source->refusals);
	source->refusals += source->refusals < MAX_REST_DOUBLINGS;

	replace_sender(source, NULL);
	source->devices_sent = 0;
	source->version_changes_sent = 0;
	source->status_sent = (struct tracing_status){0};
	source->awaited_batch = 0;
	source->said_goodbye = source->connected = false;
}

static bool is_resting(const struct source *source)
{
	return source->resting_until_ns && clock_steady_ns() < source->resting_until_ns;
}

/* Returns false once the daemon has refused the source, and again at every later call. */
static bool poll_sender(struct source *source, int timeout_ms)
{
	bool was_absent = sender_progress(source->sender).absent;
	if (sender_poll(source->sender, timeout_ms) < 0)
		return false;
	struct sender_progress progress = sender_progress(source->sender);
	if (progress.connected && !source->connected)
		log_line("connected to the daemon in %s", shared.settings.options.dir);
	else if ((!progress.connected && source->connected) || (progress.absent && !was_absent))
		log_line("keeping records until a daemon answers: %s",
			 sender_error(source->sender));
	source->connected = progress.connected;
	source_update_budget(source);
	return true;
}

void source_poll(struct source *source, int timeout_ms)
{
	if (!is_resting(source) && source_sender(source) && !poll_sender(source, timeout_ms))
		start_over(source);
}

void source_announce(struct source *source, const struct tracing_status *status)
{
	/* This is the program's thread, and cancelled in a socket call it would keep the lock. */
	int cancelling;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
	int program_errno = errno;
	if (!source->sender)
		source->sender = new_sender(source);
	if (source->sender) {
		if (status && send_status(source, status) == 0)
			sender_seal(source->sender, SEAL_PLAIN);
		poll_sender(source, 0);
	}
	errno = program_errno;
	pthread_setcancelstate(cancelling, NULL);
}

bool source_is_cut_off(const struct source *source)
{
	return is_resting(source) || (source->sender && sender_progress(source->sender).absent);
}

bool source_remove_if_done(struct source *source)
{
	if (!source->said_goodbye)
		return false;
	struct sender_progress progress = sender_progress(source->sender);
	if (progress.stored_batch < progress.sealed_batch)
		return false;

	replace_sender(source, NULL);
	shared_lock();
	DL_DELETE(shared.process.sources, source);
	while (source->spans)
		forget_first_span(source);
	shared_unlock();
	shared.process.held_bytes -= SOURCE_BYTES;
	kprof__hello__free_unpacked(source->hello, NULL);
	free(source);
	return true;
}
