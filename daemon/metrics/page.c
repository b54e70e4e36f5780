/* Writes each metric's help text, labels and samples. */
#include "daemon/metrics/page.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/fleet/send/sender.h"
#include "daemon/metrics/silent_jobs.h"
#include "daemon/store/read/read_recoveries.h"
#include "daemon/store/read/source_counts.h"
#include "proto/hangs/counts.h"
#include "proto/model/collectives.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/util/text_buffer.h"
#include "proto/wire/gap_reasons.h"

#define MAX_JOB_SERIES 128
/* This many jobs have the three series on hangs. */
#define MAX_SILENT_JOBS 8

/* Labels are pairs of a name and a value. An empty value is left out, as Prometheus ignores it. */
#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define NO_LABELS LABELS(NULL)
/* These have the names that dcgm-exporter gives them. */
#define GPU_LABELS(of) "gpu", (of)->index, "UUID", (of)->uuid, "modelName", (of)->model
#define JOB_LABELS(of) "hpc_job", (of).name, "namespace", (of).namespace
#define STEP_LABELS(of) GPU_LABELS(&(of)->gpu), "hpc_job", (of)->job, "namespace", (of)->namespace

static const char *const imported_labels[ORIGIN_COUNT] = {[ORIGIN_IMPORT] = "true"};

static const char *const cause_labels[LOSS_CAUSE_COUNT] = {
	[KPROF__LOSS_CAUSE__LOSS_BUFFER_FULL] = "buffer_full",
	[KPROF__LOSS_CAUSE__LOSS_CUPTI] = "cupti",
	[KPROF__LOSS_CAUSE__LOSS_LIMIT] = "limit",
	[KPROF__LOSS_CAUSE__LOSS_INVALID] = "invalid",
};

static const char *const state_labels[] = {
	[KPROF__TRACING_STATE__STATE_TRACING] = "tracing",
	[KPROF__TRACING_STATE__STATE_PAUSED] = "paused",
	[KPROF__TRACING_STATE__STATE_SILENT] = "silent",
	[KPROF__TRACING_STATE__STATE_STOOD_DOWN] = "stood_down",
	[KPROF__TRACING_STATE__STATE_PARTIAL] = "partial",
};

/* A metric whose samples are being written. */
struct metric {
	struct buffer *page;
	const char *name;
	/* If this is set, values are given in nanoseconds and written as seconds. */
	bool in_seconds;
};

static void put(struct buffer *page, const char *const *texts)
{
	for (; *texts; texts++)
		text_append(page, *texts);
}

#define PUT(page, ...) put(page, LABELS(__VA_ARGS__))

/* The name says what type it is, and whether it is a time. */
static struct metric begin_metric(struct buffer *page, const char *name, const char *help)
{
	PUT(page, "# HELP ", name, " ", help, "\n# TYPE ", name,
	    strstr(name, "_total") ? " counter\n" : " gauge\n");
	return (struct metric){page, name, strstr(name, "_seconds") != NULL};
}

static void put_escaped(struct buffer *page, const char *text)
{
	while (*text) {
		size_t plain = strcspn(text, "\\\"\n");
		buffer_append(page, text, plain);
		text += plain;
		if (*text) {
			buffer_append(page, (char[]){'\\', (char)(*text == '\n' ? 'n' : *text)}, 2);
			text++;
		}
	}
}

static void add_sample(struct metric metric, const char *const *labels, uint64_t value)
{
	PUT(metric.page, metric.name);
	bool any = false;
	for (; *labels; labels += 2) {
		if (!labels[1] || !*labels[1])
			continue;
		PUT(metric.page, any ? "\"," : "{", labels[0], "=\"");
		put_escaped(metric.page, labels[1]);
		any = true;
	}
	char number[32];
	if (metric.in_seconds)
		snprintf(number, sizeof(number), "%" PRIu64 ".%09" PRIu64, value / SECOND_NS,
			 value % SECOND_NS);
	else
		snprintf(number, sizeof(number), "%" PRIu64, value);
	PUT(metric.page, any ? "\"} " : " ", number, "\n");
}

static void add_totals(struct metric metric, const char *const *labels, struct kernel_totals totals)
{
	add_sample(metric, labels, metric.in_seconds ? totals.ns : totals.launches);
}

static void add_classes(struct metric metric, const struct totals *totals)
{
	for (int class = 0; class < CLASS_COUNT; class ++) {
		const char *name = kernel_class_name(class);
		for (size_t i = 0; i < totals->gpu_count; i++)
			add_totals(metric,
				   LABELS(GPU_LABELS(&totals->gpus[i].labels), "class", name),
				   totals->gpus[i].classes[class]);
		if (totals->stored[ORIGIN_IMPORT])
			add_totals(
				metric,
				LABELS("class", name, "imported", imported_labels[ORIGIN_IMPORT]),
				totals->imported[class]);
	}
}

static void add_top(struct metric metric, const struct top *top, const char *imported)
{
	char id[24];
	char since[24];
	for (size_t i = 0; i < top->count; i++) {
		const struct top_kernel *kernel = &top->kernels[i];
		snprintf(id, sizeof(id), "%016" PRIx64, kernel->id);
		snprintf(since, sizeof(since), "%" PRIu64, kernel->since_s);
		add_totals(metric,
			   LABELS("kernel_id", id, "short_name", kernel->short_name, "class",
				  kernel_class_name(kernel->class), "since", since, "imported",
				  imported),
			   kernel->totals);
	}
	add_totals(metric,
		   LABELS("kernel_id", "other", "short_name", "other", "imported", imported),
		   top->other);
	/*
	 * Retired totals are a new series at each change. If they were added to `other`, rate()
	 * would take them for new launches.
	 */
	snprintf(since, sizeof(since), "%" PRIu64, top->retired_s);
	if (top->retired_s)
		add_totals(metric,
			   LABELS("kernel_id", "other", "short_name", "other", "since", since,
				  "imported", imported),
			   top->retired);
}

static void add_tops(struct metric metric, const struct counts *counts)
{
	for (int origin = 0; origin < ORIGIN_COUNT; origin++)
		if (origin == ORIGIN_NODE || counts->totals.stored[origin])
			add_top(metric, &counts->tops[origin], imported_labels[origin]);
}

static void add_records(struct buffer *page, const struct totals *totals)
{
	struct metric metric = begin_metric(page, "kprof_records_stored_total",
					    "Records of any kind that were stored.");
	for (int origin = 0; origin < ORIGIN_COUNT; origin++)
		add_sample(metric, LABELS("imported", imported_labels[origin]),
			   totals->stored[origin]);
	metric = begin_metric(page, "kprof_records_dropped_total",
			      "Records that were lost or invalid, by cause.");
	for (int origin = 0; origin < ORIGIN_COUNT; origin++)
		for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
			add_sample(metric,
				   LABELS("cause", cause_labels[cause], "imported",
					  imported_labels[origin]),
				   totals->losses[origin][cause]);
}

void page_add_counts(struct buffer *page, const struct counts *counts, bool kernel_names)
{
	const struct totals *totals = &counts->totals;
	struct metric busy =
		begin_metric(page, "kprof_gpu_busy_seconds_total",
			     "Time in which a traced kernel, copy or memset was running.");
	for (size_t i = 0; i < totals->gpu_count; i++)
		add_sample(busy, LABELS(GPU_LABELS(&totals->gpus[i].labels)),
			   totals->gpus[i].busy_ns);
	add_classes(begin_metric(page, "kprof_kernel_seconds_total",
				 "The sum of kernels' durations, by GPU and class."),
		    totals);
	add_classes(begin_metric(page, "kprof_kernel_launches_total",
				 "Kernel launches, by GPU and class."),
		    totals);
	if (kernel_names) {
		add_tops(begin_metric(page, "kprof_top_kernel_seconds_total",
				      "The sum of a kernel's durations since it entered the top."),
			 counts);
		add_tops(begin_metric(page, "kprof_top_kernel_launches_total",
				      "A kernel's launches since it entered the top."),
			 counts);
	}
	add_records(page, totals);
}

void page_add_steps(struct buffer *page, const struct totals *totals, size_t job_series)
{
	const struct step_totals *first = totals->steps;
	const struct step_totals *end =
		first +
		MIN(totals->step_count, (MAX_JOB_SERIES - job_series) / (2 + IDLE_CAUSE_COUNT));
	struct metric metric =
		begin_metric(page, "kprof_steps_total", "Whole steps, by job and GPU.");
	for (const struct step_totals *each = first; each < end; each++)
		add_sample(metric, LABELS(STEP_LABELS(each)), each->steps);
	metric = begin_metric(page, "kprof_step_seconds_total",
			      "The sum of those steps' durations.");
	for (const struct step_totals *each = first; each < end; each++)
		add_sample(metric, LABELS(STEP_LABELS(each)), each->ns);
	metric = begin_metric(page, "kprof_step_idle_seconds_total",
			      "The time in those steps for which the GPU was idle, by cause.");
	for (const struct step_totals *each = first; each < end; each++)
		for (int cause = 0; cause < IDLE_CAUSE_COUNT; cause++)
			add_sample(metric,
				   LABELS(STEP_LABELS(each), "cause", idle_cause_name(cause)),
				   each->idle_ns[cause]);
}

struct source_scan {
	struct snapshot *snapshot;
	uint64_t states[ARRAY_LENGTH(state_labels)];
	/* These are untraced on purpose, so no alert on the other states should count them. */
	uint64_t left_out;
	struct metric jobs;
	size_t job_series;
	struct buffer line;
	struct silent_jobs silent;
};

static const char *label_of(const Kprof__Source *source, const char *key)
{
	for (size_t i = 0; i < source->n_labels; i++)
		if (strcmp(source->labels[i]->key, key) == 0)
			return source->labels[i]->value;
	return NULL;
}

static void add_job(struct source_scan *scan, const Kprof__Source *source,
		    const Kprof__Device *device)
{
	const char *pod = label_of(source, "POD_NAME");
	if (source->imported || (!source->job && !pod) || scan->job_series == MAX_JOB_SERIES)
		return;
	struct job job = job_of_source(source);
	struct gpu_labels gpu = gpu_labels_of(device);
	struct buffer *line = &scan->line;
	struct buffer *page = scan->jobs.page;
	buffer_clear(line);
	add_sample((struct metric){line, scan->jobs.name, false},
		   LABELS(GPU_LABELS(&gpu), "hpc_job", source->job, "pod", pod, "namespace",
			  job.namespace, "array_job", job.array_job, "array_task", job.array_task),
		   1);
	page->failed |= line->failed;
	/* A job may have several processes on one GPU. */
	if (page->failed || memmem(page->data, page->length, line->data, line->length))
		return;
	buffer_append(page, line->data, line->length);
	scan->job_series++;
}

struct last_state {
	Kprof__TracingState state;
	bool by_policy;
};

static int take_state(void *context, const struct gap *gap)
{
	struct last_state *last = context;
	if ((size_t)gap->state < ARRAY_LENGTH(state_labels))
		last->state = gap->state;
	last->by_policy = gap_is_by_policy(gap->reason);
	return 1;
}

static int scan_source(void *context, int64_t id)
{
	struct source_scan *scan = context;
	struct last_state last = {.state = KPROF__TRACING_STATE__STATE_TRACING};
	struct stored_source source;
	int rc = snapshot_source(scan->snapshot, id, &source);
	if (rc == 0)
		rc = snapshot_last_state(scan->snapshot, id, take_state, &last);
	scan->left_out += last.by_policy;
	scan->states[last.state] += !last.by_policy;
	for (size_t i = 0; rc == 0 && i < source.device_count; i++)
		add_job(scan, source.identity, source.devices[i]);
	if (rc == 0 && source.device_count == 0)
		add_job(scan, source.identity, NULL);
	stored_source_release(&source);
	return rc == 0 ? silent_jobs_add(&scan->silent, scan->snapshot, id) : rc;
}

/* Chooses the most silent run of each job that still runs, and of those the most silent ones. */
static size_t choose_runs(const struct hang_runs *runs, const struct hang_run **chosen)
{
	size_t count = 0;
	for (const struct hang_run *run = runs->items; run < runs->items + runs->count; run++) {
		size_t place = count;
		for (size_t i = 0; i < count; i++) {
			if (job_compare(chosen[i]->job, run->job) == 0) {
				place = i;
				break;
			}
			if (count == MAX_SILENT_JOBS &&
			    (place == count ||
			     hang_quiet_ns(chosen[i]) < hang_quiet_ns(chosen[place])))
				place = i;
		}
		if (run->running && place == count)
			chosen[count++] = run;
		else if (run->running && hang_quiet_ns(run) > hang_quiet_ns(chosen[place]))
			chosen[place] = run;
	}
	return count;
}

static void add_silent_jobs(struct buffer *page, const struct hang_runs *runs)
{
	const struct hang_run *chosen[MAX_SILENT_JOBS];
	size_t count = choose_runs(runs, chosen);
	struct metric metric =
		begin_metric(page, "kprof_job_quiet_seconds",
			     "For how long a job that uses NCCL has made no progress.");
	for (size_t i = 0; i < count; i++)
		add_sample(metric, LABELS(JOB_LABELS(chosen[i]->job)), hang_quiet_ns(chosen[i]));
	metric = begin_metric(page, "kprof_job_ranks_behind",
			      "Its ranks that have issued fewer calls than another on this node.");
	for (size_t i = 0; i < count; i++)
		add_sample(metric, LABELS(JOB_LABELS(chosen[i]->job)), chosen[i]->behind_count);
	metric =
		begin_metric(page, "kprof_job_collectives_issued",
			     "The fewest that a rank here has issued in its largest communicator.");
	for (size_t i = 0; i < count; i++) {
		const Kprof__Communicator *least = silent_jobs_least_issued(chosen[i]);
		char id[24];
		snprintf(id, sizeof(id), COMMUNICATOR_FORMAT, least ? least->id : 0);
		if (least)
			add_sample(metric, LABELS(JOB_LABELS(chosen[i]->job), "communicator", id),
				   hang_issued(least));
	}
}

int page_add_sources(struct buffer *page, const struct store_file *file, uint64_t stored_ns,
		     struct failure *failure)
{
	struct source_scan scan = {.snapshot = snapshot_new(file, NULL, NULL)};
	if (!scan.snapshot)
		return failure_from_code(failure, -ENOMEM);
	size_t length = page->length;
	scan.jobs = begin_metric(page, "kprof_job_info",
				 "1 for each job and pod that has a connected process on a GPU.");
	struct source_counts counts = {0};
	int rc = snapshot_begin(scan.snapshot);
	if (rc == 0)
		rc = snapshot_count_sources(scan.snapshot, &counts, scan_source, &scan);
	if (rc == 0)
		rc = silent_jobs_judge(&scan.silent, scan.snapshot, stored_ns);
	if (rc == 0)
		add_silent_jobs(page, &scan.silent.runs);
	silent_jobs_release(&scan.silent);
	struct recoveries recoveries = {0};
	if (rc == 0)
		rc = snapshot_recoveries(scan.snapshot, &recoveries);
	rc = snapshot_end(scan.snapshot, rc, failure);
	snapshot_free(scan.snapshot);
	buffer_release(&scan.line);
	if (rc < 0) {
		page->length = length;
		return failure_from_code(failure, rc);
	}

	struct metric metric =
		begin_metric(page, "kprof_sources", "Sources in the store, by state.");
	for (size_t state = 0; state < ARRAY_LENGTH(state_labels); state++)
		add_sample(metric, LABELS("state", state_labels[state]), scan.states[state]);
	add_sample(metric, LABELS("state", "left_out"), scan.left_out);
	add_sample(metric, LABELS("state", "finished"), counts.finished);
	add_sample(metric, LABELS("state", "incomplete"), counts.incomplete);
	add_sample(
		begin_metric(page, "kprof_store_recovery_time_seconds",
			     "When the store was last found damaged, removed or replaced, or 0."),
		NO_LABELS, recoveries.last_ns);
	return (int)scan.job_series;
}

static void add_fleet(struct buffer *page, struct fleet_state fleet)
{
	add_sample(begin_metric(page, "kprof_fleet_lag_seconds",
				"The fleet has all that reached this daemon longer ago than this."),
		   NO_LABELS, fleet.lag_ns);
	add_sample(begin_metric(page, "kprof_fleet_failing", "1 while sending to the fleet fails."),
		   NO_LABELS, fleet.failure.code != 0);
	add_sample(begin_metric(page, "kprof_fleet_expired_records_total",
				"Records that expired before they could be sent, at most."),
		   NO_LABELS, fleet.expired_records);
}

void page_add_health(struct buffer *page, const struct metrics_subjects *subjects,
		     uint64_t start_ns, bool reading_fails)
{
	struct writer_state writer = writer_state(subjects->writer);
	add_sample(begin_metric(page, "kprof_store_size_bytes",
				"The disk space that the store takes."),
		   NO_LABELS, file_disk_bytes(subjects->file));
	add_sample(begin_metric(page, "kprof_store_limit_bytes",
				"The disk space that the store may take: max_disk."),
		   NO_LABELS, writer.max_disk_bytes);
	add_sample(begin_metric(page, "kprof_store_set_aside_bytes",
				"The part of the store's space that damaged files take."),
		   NO_LABELS, subjects->file->gate->set_aside_bytes);
	struct metric failing = begin_metric(page, "kprof_store_failing",
					     "1 while that operation on the store fails.");
	add_sample(failing, LABELS("operation", "read"), reading_fails);
	add_sample(failing, LABELS("operation", "write"), writer.failure.code != 0);
	add_sample(begin_metric(page, "kprof_cpu_seconds_total", "The daemon's CPU time."),
		   NO_LABELS, clock_read_ns(CLOCK_PROCESS_CPUTIME_ID));
	add_sample(begin_metric(page, "kprof_step_search_cpu_seconds_total",
				"The part of that time for finding steps and their idle causes."),
		   NO_LABELS, writer.steps_cpu_ns);
	if (subjects->fleet)
		add_fleet(page, fleet_state(subjects->fleet));
	add_sample(begin_metric(page, "kprof_start_time_seconds",
				"When the daemon and its counters started, in Unix time."),
		   NO_LABELS, start_ns);
	add_sample(begin_metric(page, "kprof_build_info", "1, with the daemon's version."),
		   LABELS("version", KPROF_VERSION_TEXT), 1);
}
