/* Works out a source's state, rate and losses from what the store has of it. */
#include "daemon/query/status/source_status.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/store/read/read_communicators.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/wire/gap_reasons.h"
#include "proto/wire/source_state.h"

/* A source that has sent nothing for this long has no rate. */
#define IDLE_NS (5 * SECOND_NS)

static const Kprof__SourceState source_states[] = {
	[KPROF__TRACING_STATE__STATE_TRACING] = KPROF__SOURCE_STATE__SOURCE_TRACING,
	[KPROF__TRACING_STATE__STATE_PAUSED] = KPROF__SOURCE_STATE__SOURCE_PAUSED,
	[KPROF__TRACING_STATE__STATE_SILENT] = KPROF__SOURCE_STATE__SOURCE_SILENT,
	[KPROF__TRACING_STATE__STATE_STOOD_DOWN] = KPROF__SOURCE_STATE__SOURCE_STOOD_DOWN,
	[KPROF__TRACING_STATE__STATE_PARTIAL] = KPROF__SOURCE_STATE__SOURCE_TRACING,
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
	if (message->has_records_per_second && (size_t)gap->state < ARRAY_LENGTH(source_states)) {
		source_state_set(message, source_states[gap->state]);
		message->state_since_ns = gap->from_ns;
	} else if (gap->state != KPROF__TRACING_STATE__STATE_STOOD_DOWN &&
		   !gap_is_by_policy(gap->reason)) {
		return 1;
	}
	message->reason = gap->reason ? strdup(gap->reason) : NULL;
	return gap->reason && !message->reason ? -ENOMEM : 1;
}

static double rate_of(const struct stored_source *source, uint64_t now_ns)
{
	if (now_ns > source->clock_arrival_ns + IDLE_NS ||
	    source->clock_arrival_ns <= source->mark_ns)
		return 0;
	return (double)(source->records - source->mark_records) * SECOND_NS /
	       (double)(source->clock_arrival_ns - source->mark_ns);
}

static void describe(const struct stored_source *source, Kprof__SourceStatus *message)
{
	message->source = source->identity;
	if (source->connected)
		source_state_set(message, KPROF__SOURCE_STATE__SOURCE_TRACING);
	else if (source->finished)
		source_state_set(message, KPROF__SOURCE_STATE__SOURCE_FINISHED);
	else
		source_state_set(message, KPROF__SOURCE_STATE__SOURCE_INCOMPLETE);
	message->has_state_since_ns = true;
	message->state_since_ns = source->connected ? source->hello_ns : source->arrival_ns;
	message->n_devices = source->device_count;
	message->devices = source->devices;
	message->records = source->records;
	message->has_records_per_second = source->connected;
	message->has_first_ns = message->has_last_ns = source->records > 0;
	message->first_ns = source->first_ns;
	message->last_ns = source->end_ns;
}

int source_status_read(struct snapshot *snapshot, const struct stored_source *source,
		       struct source_status *status)
{
	*status = (struct source_status){.message = KPROF__SOURCE_STATUS__INIT};
	status->message.n_losses = LOSS_CAUSE_COUNT;
	status->message.losses = status->losses;
	describe(source, &status->message);
	if (source->connected)
		status->message.records_per_second = rate_of(source, snapshot_clock_ns(snapshot));
	int rc = snapshot_each_hour(snapshot, source->id, WINDOW_ALL, add_losses, status->losses);
	if (rc == 0)
		rc = snapshot_communicators(snapshot, source->id, &status->message.n_communicators,
					    &status->message.communicators);
	return rc == 0 ? snapshot_last_state(snapshot, source->id, take_state, &status->message)
		       : rc;
}

void source_status_release(struct source_status *status)
{
	free(status->message.reason);
	communicators_free(status->message.communicators, status->message.n_communicators);
}
