/* The status command. Sources are read a page at a time, so a slow reader holds no snapshot. */
#include <errno.h>

#include "daemon/query/answer.h"
#include "proto/array.h"
#include "proto/clock.h"
#include "proto/text.h"

/* A source that has sent nothing for this long has no rate. */
#define IDLE_NS (5 * SECOND_NS)

static const char *const state_names[] = {
	[KPROF__TRACING_STATE__STATE_TRACING] = "tracing",
	[KPROF__TRACING_STATE__STATE_PAUSED] = "paused",
	[KPROF__TRACING_STATE__STATE_SILENT] = "silent",
	[KPROF__TRACING_STATE__STATE_STOOD_DOWN] = "stood down",
	[KPROF__TRACING_STATE__STATE_PARTIAL] = "tracing",
};

struct status {
	struct answer *answer;
	int64_t after;
	bool more;
	/* Packed replies. */
	struct buffer page;
};

static int add_losses(void *context, const struct period *hour)
{
	uint64_t *losses = context;
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
		losses[cause] = stats_sum(losses[cause], hour->losses[cause]);
	return 0;
}

/* A source that has ended keeps the reason for which it was not tracing. */
static int take_state(void *context, const struct gap *gap)
{
	Kprof__SourceStatus *message = context;
	if (message->has_records_per_second && (size_t)gap->state < ARRAY_LENGTH(state_names)) {
		message->state = (char *)state_names[gap->state];
		message->state_since_ns = gap->from_ns;
	} else if (gap->state != KPROF__TRACING_STATE__STATE_STOOD_DOWN) {
		return 1;
	}
	message->reason = gap->reason ? strdup(gap->reason) : NULL;
	return gap->reason && !message->reason ? -ENOMEM : 1;
}

static double rate_of(const struct stored_source *source)
{
	uint64_t now_ns = clock_wall_ns();
	if (now_ns > source->arrival_ns + IDLE_NS || source->arrival_ns <= source->mark_ns)
		return 0;
	return (double)(source->records - source->mark_records) * SECOND_NS /
	       (double)(source->arrival_ns - source->mark_ns);
}

static void describe(const struct stored_source *source, Kprof__SourceStatus *message)
{
	message->source = source->identity;
	message->state = source->connected  ? "tracing"
			 : source->finished ? "finished"
					    : "incomplete";
	message->has_state_since_ns = true;
	message->state_since_ns = source->connected ? source->hello_ns : source->arrival_ns;
	message->n_devices = source->device_count;
	message->devices = source->devices;
	message->records = source->records;
	message->has_records_per_second = source->connected;
	message->records_per_second = rate_of(source);
	message->has_first_ns = message->has_last_ns = source->records > 0;
	message->first_ns = source->first_ns;
	message->last_ns = source->end_ns;
}

static void add_to_coverage(struct coverage *coverage, const struct stored_source *source,
			    const uint64_t *losses)
{
	coverage->sources++;
	coverage->incomplete_sources += !source->connected && !source->finished;
	if (source->records)
		extent_merge(&coverage->extent,
			     (struct extent){source->first_ns, source->first_ns, source->end_ns});
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
		coverage->losses[cause] = stats_sum(coverage->losses[cause], losses[cause]);
}

static int add_source(struct status *status, const struct stored_source *source)
{
	struct snapshot *snapshot = status->answer->snapshot;
	uint64_t losses[LOSS_CAUSE_COUNT] = {0};
	Kprof__SourceStatus message = KPROF__SOURCE_STATUS__INIT;
	message.n_losses = LOSS_CAUSE_COUNT;
	message.losses = losses;
	describe(source, &message);
	int rc = snapshot_each_hour(snapshot, source->id, WINDOW_ALL, add_losses, losses);
	if (rc == 0)
		rc = snapshot_last_state(snapshot, source->id, take_state, &message);
	add_to_coverage(&status->answer->coverage, source, losses);

	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.n_sources = 1;
	reply.sources = (Kprof__SourceStatus *[]){&message};
	replies_pack(&status->page, &reply.base);
	free(message.reason);
	return rc;
}

static int visit_source(void *context, int64_t id)
{
	struct status *status = context;
	status->more = status->page.length >= REPLIES_FRAME_BYTES;
	if (status->more)
		return 1;
	status->after = id;
	struct stored_source source;
	int rc = snapshot_source(status->answer->snapshot, id, &source);
	if (rc == 0 && selection_has_source(source.identity, &status->answer->selection))
		rc = add_source(status, &source);
	stored_source_release(&source);
	return rc == -ENOENT ? 0 : rc;
}

static int add_daemon(struct status *status)
{
	const struct services *services = status->answer->services;
	struct writer_state writer =
		services->writer ? writer_state(services->writer) : (struct writer_state){0};
	Kprof__DaemonStatus message = KPROF__DAEMON_STATUS__INIT;
	message.version = KPROF_VERSION_TEXT;
	message.database = text_from_bytes(services->file->path, strlen(services->file->path));
	message.disk_bytes = file_disk_bytes(services->file);
	message.has_max_disk_bytes = writer.max_disk_bytes > 0;
	message.max_disk_bytes = writer.max_disk_bytes;
	message.write_error = writer.failure.code ? writer.failure.message : NULL;
	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.daemon = &message;
	int rc = message.database ? snapshot_reach(status->answer->snapshot, &message) : -ENOMEM;
	if (rc == 0)
		replies_pack(&status->page, &reply.base);
	free(message.database);
	return rc;
}

static int read_page(struct answer *answer, void *context)
{
	struct status *status = context;
	status->more = false;
	int rc = answer->begun ? 0 : add_daemon(status);
	return rc == 0 ? snapshot_each_source(answer->snapshot, status->after, false, visit_source,
					      status)
		       : rc;
}

int answer_status(struct answer *answer)
{
	struct status status = {.answer = answer};
	int rc;
	do {
		buffer_clear(&status.page);
		rc = answer_read(answer, read_page, &status);
		if (rc == 0)
			rc = replies_send_packed(&answer->replies, &status.page);
	} while (rc == 0 && status.more);
	buffer_release(&status.page);
	return rc;
}
