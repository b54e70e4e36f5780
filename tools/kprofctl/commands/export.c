/*
 * Implements `kprofctl export`, which streams records into a timeline file.
 *
 * It makes up to two requests for records. The first is for the "chosen" kinds, with the user's
 * filters. If those filters select GPU records, as --gpu does, they would exclude every host
 * record. So a second request fetches the "following" kinds, ranges and launch calls, of the
 * processes that the first one found.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/util/array.h"
#include "proto/wire/caveat_list.h"
#include "tools/kprofctl/client/session.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/export/timeline.h"
#include "tools/kprofctl/output/coverage.h"
#include "tools/kprofctl/output/output.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/views/fields.h"
#include "tools/kprofctl/views/no_match.h"

#define OWNERS_MAX 64

enum {
	FLAG_OUTPUT,
	FLAG_GZIP
};

static const struct flag flags[] = {
	[FLAG_OUTPUT] =
		{"output", "FILE",
		 "or -o: the file to write, gzipped if it ends in .gz; - is standard output"},
	[FLAG_GZIP] = {"gzip", NULL, "compress it whatever its name is, as for standard output"},
};

struct exporter {
	const struct invocation *invocation;
	struct session session;
	struct timeline timeline;
	/* Each of these is a set of kinds, with one bit for each kind. */
	unsigned chosen;
	unsigned following;
	/* These are the jobs and pids of the chosen records. They narrow the second request. */
	struct filter_list owners;

	uint64_t first_ns;
	bool found;
	/* The last reply of each request. */
	Kprof__Reply *ends[2];
	size_t end_count;
};

static bool selects_gpu_records(const Kprof__Filter *filter)
{
	int key = filter_find(filter->key);
	return key == FILTER_GPU || key == FILTER_KERNEL || key == FILTER_CLASS ||
	       key == FILTER_RANGE;
}

static int plan(struct exporter *exporter)
{
	const struct filter_list *filters = &exporter->invocation->filters;
	unsigned kinds = 0;
	bool narrowed = false;
	for (size_t i = 0; i < filters->count; i++) {
		const Kprof__Filter *filter = filters->items[i];
		narrowed |= selects_gpu_records(filter);
		if (filter_find(filter->key) != FILTER_KIND)
			continue;
		int kind = kind_parse(filter->value);
		if (kind < 0 || !kind_is_in(kind, KINDS_TRACED))
			return report_usage("--kind: '%s' is not %s", filter->value,
					    kinds_list(KINDS_TRACED, 0).text);
		kinds |= 1U << kind;
	}
	kinds = kinds ?: KINDS_TRACED;
	exporter->following = narrowed && kinds & ~KINDS_HOST ? kinds & KINDS_HOST : 0;
	exporter->chosen = kinds & ~exporter->following;
	return STATUS_OK;
}

/*
 * Builds the filters of one request. `kinds` must be all chosen or all following. The list borrows
 * its filters, so the caller frees only its array.
 */
static int filters_for(const struct exporter *exporter, unsigned kinds, struct filter_list *list)
{
	static Kprof__Filter of_kind[KIND_COUNT];
	const struct filter_list *given = &exporter->invocation->filters;
	const struct filter_list *owners = &exporter->owners;
	bool follows = kinds & exporter->following;
	size_t most = given->count + owners->count + KIND_COUNT;
	*list = (struct filter_list){.items = (Kprof__Filter **)calloc(most, sizeof(void *))};
	if (!list->items)
		return report_no_memory();

	for (size_t i = 0; i < given->count; i++) {
		int key = filter_find(given->items[i]->key);
		bool replaced =
			selects_gpu_records(given->items[i]) || filter_list_value(owners, key);
		if (key != FILTER_KIND && !(follows && replaced))
			list->items[list->count++] = given->items[i];
	}
	for (size_t i = 0; follows && i < owners->count; i++)
		list->items[list->count++] = owners->items[i];
	for (int kind = 0; kind < KIND_COUNT; kind++) {
		kprof__filter__init(&of_kind[kind]);
		of_kind[kind].key = (char *)filter_definitions[FILTER_KIND].name;
		of_kind[kind].value = (char *)kind_name(kind);
		if (kinds & 1U << kind)
			list->items[list->count++] = &of_kind[kind];
	}
	return STATUS_OK;
}

static int ask(struct exporter *exporter, unsigned kinds, Kprof__Request *request,
	       session_reply_fn *take, void *context)
{
	struct filter_list borrowed;
	int status = filters_for(exporter, kinds, &borrowed);
	if (status == STATUS_OK && kinds)
		status = session_request(&exporter->session, request, &borrowed, take, context);
	free((void *)borrowed.items);
	return status;
}

/* Requests the records of those kinds. A `limit` of 0 means no limit. */
static int ask_records(struct exporter *exporter, unsigned kinds, uint64_t limit,
		       session_reply_fn *take)
{
	Kprof__TraceRequest wanted = KPROF__TRACE_REQUEST__INIT;
	wanted.has_limit = limit > 0;
	wanted.limit = limit;
	Kprof__Request request = KPROF__REQUEST__INIT;
	request.command_case = KPROF__REQUEST__COMMAND_TRACE;
	request.trace = &wanted;
	return ask(exporter, kinds, &request, take, exporter);
}

/* Collects the jobs or the pids that the chosen records belong to. */
struct owner_search {
	enum filter_key key;
	struct filter_list *owners;
	size_t groups;
	bool some_have_none;
};

static int take_owners(void *context, Kprof__Reply **reply)
{
	struct owner_search *search = context;
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < (*reply)->n_groups; i++) {
		const Kprof__Group *group = (*reply)->groups[i];
		char pid[16];
		snprintf(pid, sizeof(pid), "%u", group->pid);
		const char *value = group->has_pid ? pid : group->job;
		search->some_have_none |= !value;
		if (++search->groups <= OWNERS_MAX && value)
			status = filter_list_add(search->owners, search->key, value, 0);
	}
	return status;
}

/* Other processes' ranges would be passed over, but would still cost time and bring warnings. */
static int narrow_following(struct exporter *exporter, enum filter_key key)
{
	char *by = (char *)filter_definitions[key].name;
	Kprof__QueryRequest query = KPROF__QUERY_REQUEST__INIT;
	query.n_by = 1;
	query.by = &by;
	Kprof__Request request = KPROF__REQUEST__INIT;
	request.command_case = KPROF__REQUEST__COMMAND_QUERY;
	request.query = &query;

	struct filter_list *owners = &exporter->owners;
	size_t before = owners->count;
	struct owner_search search = {.key = key, .owners = owners};
	int status = ask(exporter, exporter->chosen, &request, take_owners, &search);
	while ((search.some_have_none || search.groups > OWNERS_MAX) && owners->count > before)
		kprof__filter__free_unpacked(owners->items[--owners->count], NULL);
	if (!search.groups)
		exporter->following = 0;
	return status;
}

static int take_first(void *context, Kprof__Reply **reply)
{
	struct exporter *exporter = context;
	const Kprof__Records *records = (*reply)->records;
	if (records && records->n_records) {
		exporter->first_ns = MIN(exporter->first_ns, records->records[0]->start_ns);
		exporter->found = true;
	}
	return STATUS_OK;
}

/* Finds the earliest start and whether there are launch calls, which the first event needs. */
static int look_ahead(struct exporter *exporter)
{
	exporter->first_ns = UINT64_MAX;
	int status = ask_records(exporter, (exporter->chosen | exporter->following) & KINDS_LAUNCH,
				 1, take_first);
	exporter->timeline.has_launches = exporter->found;
	if (status == STATUS_OK)
		status = ask_records(exporter, exporter->chosen & ~KINDS_LAUNCH, 1, take_first);
	if (status == STATUS_OK)
		status = ask_records(exporter, exporter->following & ~KINDS_LAUNCH, 1, take_first);
	return status;
}

static int take_records(void *context, Kprof__Reply **reply)
{
	struct exporter *exporter = context;
	const Kprof__Records *records = (*reply)->records;
	int status = records ? timeline_add(&exporter->timeline, records) : STATUS_OK;
	if ((*reply)->coverage) {
		exporter->ends[exporter->end_count++] = *reply;
		*reply = NULL;
	}
	return status;
}

/* Losses are those of the chosen sources. Of the second request only new caveats are of use. */
static int adopt_caveats(Kprof__Coverage *into, const Kprof__Coverage *from)
{
	struct caveat_list caveats = {
		.items = into->caveats, .count = into->n_caveats, .capacity = into->n_caveats};
	caveat_list_merge(&caveats, from);
	caveat_list_attach(&caveats, into);
	return caveats.failed ? report_no_memory() : STATUS_OK;
}

static int write_timeline(struct exporter *exporter)
{
	struct timeline *timeline = &exporter->timeline;
	int status = exporter->following ? narrow_following(exporter, FILTER_JOB) : STATUS_OK;
	if (status == STATUS_OK && exporter->following)
		status = narrow_following(exporter, FILTER_PID);
	if (status == STATUS_OK)
		status = look_ahead(exporter);
	if (status != STATUS_OK)
		return status;
	timeline_begin(timeline, exporter->found ? exporter->first_ns : 0);
	status = ask_records(exporter, exporter->chosen, 0, take_records);
	timeline->no_new_processes = true;
	if (status == STATUS_OK)
		status = ask_records(exporter, exporter->following, 0, take_records);
	if (status == STATUS_OK && exporter->following)
		status = adopt_caveats(exporter->ends[0]->coverage, exporter->ends[1]->coverage);
	return status == STATUS_OK ? timeline_end(timeline, exporter->ends[0]->coverage) : status;
}

static int summarize(const struct exporter *exporter, const char *path, bool on_stdout)
{
	const Kprof__Coverage *coverage = exporter->ends[0]->coverage;
	struct output_column columns[1 + KIND_COUNT] = {{"file", "FILE", .type = CELL_TEXT}};
	struct cell cells[ARRAY_LENGTH(columns)] = {cell_text(path)};
	uint64_t total = 0;
	for (int kind = 0; kind < KIND_COUNT; kind++) {
		columns[1 + kind] = field_of_kind_count(kind);
		cells[1 + kind] = cell_number(exporter->timeline.records[kind]);
		total += exporter->timeline.records[kind];
	}
	if (!total)
		no_match_hint(&exporter->invocation->filters, coverage);
	if (on_stdout) {
		coverage_print_notes(coverage);
		return STATUS_OK;
	}
	struct output output;
	output_start(&output, exporter->invocation->format, stdout, columns, ARRAY_LENGTH(columns));
	output_row(&output, cells);
	if (total)
		output_remark(&output, "Open it at https://ui.perfetto.dev.");
	int status = output_finish(&output, coverage);
	output_release(&output);
	return status;
}

static int run(const struct invocation *invocation)
{
	const char *path = invocation_flag(invocation, FLAG_OUTPUT);
	if (!path || !*path)
		return report_usage("export needs -o FILE, or -o - for standard output");
	struct destination destination;
	struct exporter exporter = {.invocation = invocation, .timeline.destination = &destination};
	int status = plan(&exporter);
	if (status == STATUS_OK)
		status = session_open(invocation, SESSION_READ, &exporter.session);
	if (status != STATUS_OK)
		return status;

	/* The fleet has no records, and refuses this with the names of the nodes that have them. */
	if (exporter.session.fleet)
		status = ask_records(&exporter, exporter.chosen, 1, take_first);
	if (status != STATUS_OK)
		return session_close(&exporter.session, status);

	status = destination_open(&destination, path,
				  invocation_flag(invocation, FLAG_GZIP) != NULL);
	bool on_stdout = destination.is_stdout;
	if (status == STATUS_OK)
		status = write_timeline(&exporter);
	status = destination_close(&destination, status);
	if (status == STATUS_OK)
		status = summarize(&exporter, path, on_stdout);

	for (size_t i = 0; i < exporter.end_count; i++)
		kprof__reply__free_unpacked(exporter.ends[i], NULL);
	filter_list_release(&exporter.owners);
	timeline_release(&exporter.timeline);
	return session_close(&exporter.session, status);
}

const struct command export_command = {
	.name = "export",
	.summary = "write a timeline for Perfetto, as PyTorch's profiler would have",
	.description =
		"Writes kernels, copies, memsets, ranges and launch calls, unless --kind names\n"
		"fewer. --gpu, --kernel and --class choose GPU work, and the ranges and launch\n"
		"calls of its processes come along. 'kprofctl import' reads the file back.\n"
		"The fleet has no records, so with --fleet it names the nodes to ask.\n",
	.examples = "  kprofctl export --since 03:11:30 --until 03:12:30 --gpu 3 -o hang.json.gz\n"
		    "  kprofctl export --job 4812 --rank 3 --kind kernel -o rank3.json\n",
	.takes_format = true,
	.takes_clickhouse = true,
	.filters = FILTERS_ALL,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
