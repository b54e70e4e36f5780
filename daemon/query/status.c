/* The status command. Sources are read a page at a time, so a slow reader holds no snapshot. */
#include <errno.h>

#include "daemon/query/commands.h"
#include "daemon/query/source_status.h"
#include "daemon/store/read/read_recoveries.h"

struct status {
	struct answer *answer;
	const Kprof__DaemonStatus *daemon;
	int64_t after;
	bool more;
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
	Kprof__DaemonStatus message = *status->daemon;
	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.daemon = &message;
	struct recoveries recoveries;
	snapshot_recoveries(status->answer->snapshot, &recoveries);
	message.has_recovery_ns = recoveries.last_ns != 0;
	message.recovery_ns = recoveries.last_ns;
	message.recovery = recoveries.last_ns ? recoveries.what : NULL;
	int rc = snapshot_reach(status->answer->snapshot, &message);
	if (rc == 0)
		replies_pack(&status->page, &reply.base);

	return rc;
}

static int read_page(struct answer *answer, void *context)
{
	struct status *status = context;
	status->more = false;
	int rc = answer->has_sent ? 0 : add_daemon(status);
	return rc == 0 ? snapshot_each_source(answer->snapshot, status->after, false, visit_source,
					      status)
		       : rc;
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
	} while (rc == 0 && status.more);
	buffer_release(&status.page);
	return rc;
}
