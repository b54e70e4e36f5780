/* Collects the daemon's replies on sources, sorts them, and describes a source in words. */
#include "tools/kprofctl/views/sources.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/util/array.h"
#include "proto/util/text.h"
#include "proto/util/text_buffer.h"
#include "proto/wire/source_state.h"
#include "tools/kprofctl/output/cell.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"

static bool is_connected(const Kprof__SourceStatus *status)
{
	return source_state_of(status) != KPROF__SOURCE_STATE__SOURCE_FINISHED &&
	       source_state_of(status) != KPROF__SOURCE_STATE__SOURCE_INCOMPLETE;
}

struct dated_source {
	const Kprof__SourceStatus *status;
	uint64_t job_last_ns;
};

static int compare_dated(const void *left, const void *right)
{
	const struct dated_source *a = left;
	const struct dated_source *b = right;
	if (is_connected(a->status) != is_connected(b->status))
		return is_connected(a->status) ? -1 : 1;
	if (!is_connected(a->status) && a->job_last_ns != b->job_last_ns)
		return a->job_last_ns > b->job_last_ns ? -1 : 1;
	return source_compare(a->status->source, b->status->source);
}

static bool share_job(const Kprof__SourceStatus *a, const Kprof__SourceStatus *b)
{
	return a->source->job &&
	       job_compare(job_of_source(a->source), job_of_source(b->source)) == 0;
}

static int sort_sources(struct sources *sources)
{
	struct dated_source *dated = calloc(sources->count, sizeof(*dated));
	if (!dated)
		return report_no_memory();
	for (size_t i = 0; i < sources->count; i++)
		dated[i].status = sources->items[i];
	/* With no dates yet, this brings the sources of each job together. */
	qsort(dated, sources->count, sizeof(*dated), compare_dated);
	for (size_t first = 0, end = 0; first < sources->count;) {
		uint64_t last_ns = dated[end++].status->last_ns;
		for (; end < sources->count && share_job(dated[first].status, dated[end].status);
		     end++)
			last_ns = MAX(last_ns, dated[end].status->last_ns);
		while (first < end)
			dated[first++].job_last_ns = last_ns;
	}
	qsort(dated, sources->count, sizeof(*dated), compare_dated);
	for (size_t i = 0; i < sources->count; i++)
		sources->items[i] = dated[i].status;
	free(dated);
	return STATUS_OK;
}

static int collect_sources(struct sources *sources)
{
	size_t capacity = 0;
	for (size_t i = 0; i < sources->answer.count; i++) {
		const Kprof__Reply *reply = sources->answer.replies[i];
		if (ARRAY_RESERVE(sources->items, capacity, sources->count + reply->n_sources) < 0)
			return report_no_memory();
		for (size_t j = 0; j < reply->n_sources; j++) {
			sources->items[sources->count++] = reply->sources[j];
			sources->connected_count += is_connected(reply->sources[j]);
		}
		if (reply->daemon)
			sources->daemon = reply->daemon;
	}
	return sources->count ? sort_sources(sources) : STATUS_OK;
}

static int fetch(const struct session *session, const struct filter_list *filters,
		 uint64_t since_ns, struct sources *sources)
{
	Kprof__StatusRequest wanted = KPROF__STATUS_REQUEST__INIT;
	wanted.has_since_ns = since_ns > 0;
	wanted.since_ns = since_ns;
	Kprof__Request request = KPROF__REQUEST__INIT;
	request.command_case = KPROF__REQUEST__COMMAND_STATUS;
	request.status = &wanted;

	*sources = (struct sources){0};
	int status = answer_fetch(session, &request, filters, &sources->answer);
	return status == STATUS_OK ? collect_sources(sources) : status;
}

int sources_fetch(const struct session *session, const struct filter_list *filters,
		  struct sources *sources)
{
	return fetch(session, filters, 0, sources);
}

int sources_fetch_recent(const struct session *session, const struct filter_list *filters,
			 struct sources *sources)
{
	/* The fleet leaves out no source, but any time spares it the search for its oldest data. */
	uint64_t since_ns = 1;
	if (!session->fleet)
		text_parse_unsigned(filter_list_value(filters, FILTER_SINCE) ?: "0", UINT64_MAX,
				    &since_ns);
	struct session trying = *session;
	trying.has_fallback = since_ns > 0;
	struct filter_list of_sources = {0};
	*sources = (struct sources){0};
	int status = filter_list_copy_sources(&of_sources, filters);
	if (status == STATUS_OK)
		status = fetch(&trying, &of_sources, since_ns, sources);
	if (status == STATUS_UNKNOWN_REQUEST) {
		sources_release(sources);
		status = fetch(session, &of_sources, 0, sources);
	}
	filter_list_release(&of_sources);
	return status;
}

void sources_release(struct sources *sources)
{
	free(sources->items);
	answer_release(&sources->answer);
	*sources = (struct sources){0};
}

static int compare_texts(const char *a, const char *b)
{
	struct cell cells[] = {cell_text(a), cell_text(b)};
	return cell_compare(CELL_TEXT, &cells[0], &cells[1]);
}

static int compare_numbers(struct cell a, struct cell b)
{
	return cell_compare(CELL_NUMBER, &a, &b);
}

int source_compare_ranks(const Kprof__Source *a, const Kprof__Source *b)
{
	return compare_texts(a->job, b->job)
		       ?: compare_texts(job_of_source(a).namespace, job_of_source(b).namespace)
		       ?: compare_numbers(CELL_OF(a, rank), CELL_OF(b, rank))
		       ?: compare_texts(a->host, b->host);
}

int source_compare(const Kprof__Source *a, const Kprof__Source *b)
{
	return source_compare_ranks(a, b) ?: compare_numbers(CELL_OF(a, pid), CELL_OF(b, pid));
}

void source_describe_identity(struct buffer *out, const Kprof__Source *source)
{
	text_append(out, source->program ? source->program : "a source");
	if (source->has_pid)
		text_append_format(out, ", pid %" PRIu32, source->pid);
	if (source->job) {
		text_append(out, ", job ");
		job_format(out, job_of_source(source));
	}
	if (source->has_rank)
		text_append_format(out, ", rank %" PRIu32, source->rank);
}

void source_describe_trouble(struct buffer *out, const Kprof__SourceStatus *status)
{
	bool usual = !is_connected(status) ||
		     source_state_of(status) == KPROF__SOURCE_STATE__SOURCE_TRACING;
	if (usual && !status->reason)
		return;
	source_describe_identity(out, status->source);
	text_append_format(out, ": %s", status->state);
	if (!usual && status->has_state_since_ns)
		text_append_format(out, " since %s",
				   units_local(status->state_since_ns, "%F %T", 0).text);
	if (status->reason)
		text_append_format(out, " (%s)", status->reason);
}

void source_warn_of_some_ranks(struct caveat_list *caveats, struct job job, uint64_t seen,
			       uint64_t ranks, bool is_exact, const Kprof__FleetCoverage *fleet)
{
	struct buffer whose = {0};
	if (job.name) {
		text_append(&whose, " of job ");
		job_format(&whose, job);
	}
	Kprof__Caveat *caveat =
		caveat_list_add(caveats, "some_ranks",
				"Only %s of %s%s%s %s seen, so the cause may be among the rest%s.",
				units_count(seen).text, is_exact ? "" : "at least ",
				units_counted(ranks, "rank").text, text_finish(&whose),
				seen == 1 ? "is" : "are", fleet ? "" : "; --fleet sees all nodes");
	if (caveat) {
		caveat->has_count = true;
		caveat->count = ranks - seen;
	}
	buffer_release(&whose);
}
