/* The status command. Sources are read a page at a time, so a slow reader holds no snapshot. */
#include <errno.h>
#include <sys/param.h>

#include "daemon/query/commands.h"
#include "daemon/query/status/source_status.h"
#include "daemon/store/read/read_communicators.h"
#include "daemon/store/read/read_recoveries.h"
#include "proto/util/array.h"

struct status {
	struct answer *answer;
	const Kprof__DaemonStatus *daemon;
	/* The first snapshot lists the sources, and those before `next` have been read. */
	int64_t *ids;
	size_t count;
	size_t capacity;
	size_t next;
	/* This holds the packed replies that were read in the current snapshot. */
	struct buffer page;
};

struct gap_listing {
	struct gap_list *list;
	const struct stored_source *source;
};

static int list_gap(void *context, const struct gap *gap)
{
	const struct gap_listing *listing = context;
	struct window window = gap_window(gap, stored_source_life(listing->source));
	return gap_list_add(listing->list, gap, window, listing->source->identity);
}

static int add_source(struct status *status, const struct stored_source *source)
{
	struct source_status read;
	int rc = source_status_read(status->answer->snapshot, source, &read);
	status->answer->coverage.sources++;
	coverage_note(&status->answer->coverage, CAVEAT_DAMAGED_SOURCE, source->damaged,
		      WINDOW_ALL);
	coverage_add_status(&status->answer->coverage, &read.message);
	struct gap_listing listing = {&status->answer->coverage.gaps, source};
	if (rc == 0)
		rc = snapshot_each_gap_of(status->answer->snapshot, source->id, list_gap, &listing);

	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.n_sources = 1;
	reply.sources = (Kprof__SourceStatus *[]){&read.message};
	replies_pack(&status->page, &reply.base);
	source_status_release(&read);
	return rc;
}

static int list_source(void *context, int64_t id)
{
	struct status *status = context;
	int rc = ARRAY_RESERVE(status->ids, status->capacity, status->count + 1);
	if (rc == 0)
		status->ids[status->count++] = id;
	return rc;
}

static int read_source(struct status *status, int64_t id)
{
	struct stored_source source;
	int rc = snapshot_source(status->answer->snapshot, id, &source);
	if (rc == 0 && selection_has_source(source.identity, &status->answer->selection))
		rc = add_source(status, &source);
	stored_source_release(&source);
	return rc == -ENOENT ? 0 : rc;
}

static int add_daemon(struct status *status, bool with_reach)
{
	Kprof__DaemonStatus message = *status->daemon;
	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.daemon = &message;
	struct recoveries recoveries;
	snapshot_recoveries(status->answer->snapshot, &recoveries);
	message.has_recovery_ns = recoveries.last_ns != 0;
	message.recovery_ns = recoveries.last_ns;
	message.recovery = recoveries.last_ns ? recoveries.what : NULL;
	int rc = with_reach ? snapshot_reach(status->answer->snapshot, &message) : 0;
	if (rc == 0)
		replies_pack(&status->page, &reply.base);

	return rc;
}

static int read_page(struct answer *answer, void *context)
{
	struct status *status = context;
	uint64_t since_ns = MIN(answer->request->status->since_ns, LIMIT_TIME_NS);
	int rc = 0;
	if (!answer->has_sent)
		rc = add_daemon(status, since_ns == 0)
			     ?: selection_focus(&answer->selection, answer->snapshot, since_ns);
	if (rc == 0 && !answer->has_sent)
		rc = snapshot_each_source_since(answer->snapshot, since_ns, list_source, status);
	while (rc == 0 && status->next < status->count && status->page.length < REPLIES_FRAME_BYTES)
		rc = snapshot_check(answer->snapshot)
			     ?: read_source(status, status->ids[status->next++]);
	return rc;
}

int answer_status(struct answer *answer, const Kprof__DaemonStatus *daemon)
{
	struct status status = {.answer = answer, .daemon = daemon};
	int rc;
	do {
		buffer_clear(&status.page);
		rc = answer_read(answer, read_page, &status);
		if (rc == 0)
			rc = replies_send_packed(&answer->replies, &status.page);
	} while (rc == 0 && status.next < status.count);
	free(status.ids);
	buffer_release(&status.page);
	return rc;
}
