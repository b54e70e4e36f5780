/*
 * Counts what the writer stores. It keeps two copies: one that follows the open transaction, and
 * the committed one that scrapes read. A commit copies the first to the second, and after a
 * rollback the next transaction starts from the second.
 */
#include "daemon/metrics/counters.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/model/steps.h"
#include "proto/util/clock.h"

#define IMPORT_TOP 20
/* A job that has had no step for this long gives up its series to a new one. */
#define STEPS_KEPT_NS (5 * MINUTE_NS)

struct counters {
	struct store_observer observer;

	/* Only the writer uses these. They hold what is committed plus the open transaction. */
	struct totals totals;
	struct ranking rankings[ORIGIN_COUNT];
	bool totals_changed;
	bool ranking_changed[ORIGIN_COUNT];

	/* The lock guards `committed`. The writer alone changes it, so it may read without. */
	pthread_mutex_t lock;
	struct counts committed;
};

/* Cuts between characters, since one byte of invalid UTF-8 fails a whole scrape. */
static void copy_text(char out[GPU_TEXT_BYTES], const char *text)
{
	size_t length = text ? strnlen(text, GPU_TEXT_BYTES - 1) : 0;
	while (length && (text[length] & 0xc0) == 0x80)
		length--;
	snprintf(out, GPU_TEXT_BYTES, "%.*s", (int)length, text ? text : "");
}

struct gpu_labels gpu_labels_of(const Kprof__Device *device)
{
	struct gpu_labels labels = {0};
	if (!device)
		return labels;
	copy_text(labels.uuid, device->uuid);
	copy_text(labels.model, device->name);
	if (device->has_index)
		snprintf(labels.index, sizeof(labels.index), "%u", device->index);
	return labels;
}

static bool is_same_gpu(const struct gpu_labels *a, const struct gpu_labels *b)
{
	return strcmp(a->uuid, b->uuid) == 0 && (*a->uuid || strcmp(a->index, b->index) == 0);
}

static struct gpu_totals *find_gpu(struct totals *totals, const Kprof__Device *device)
{
	struct gpu_labels labels = gpu_labels_of(device);
	size_t i = 0;
	while (i < totals->gpu_count && i < COUNTERS_MAX_GPUS &&
	       !is_same_gpu(&totals->gpus[i].labels, &labels))
		i++;
	totals->gpu_count += i == totals->gpu_count;
	if (i == COUNTERS_MAX_GPUS)
		labels = (struct gpu_labels){.index = "other"};

	/* Labels are only ever filled in, so two sources that disagree cannot make them flap. */
	struct gpu_labels *known = &totals->gpus[i].labels;
	memcpy(known->uuid, labels.uuid, sizeof(labels.uuid));
	if (!*known->model)
		memcpy(known->model, labels.model, sizeof(labels.model));
	if (!*known->index)
		memcpy(known->index, labels.index, sizeof(labels.index));
	return &totals->gpus[i];
}

static void on_records(void *context, bool imported, uint64_t stored,
		       const uint64_t losses[LOSS_CAUSE_COUNT])
{
	struct counters *counters = context;
	struct totals *totals = &counters->totals;
	enum origin origin = imported ? ORIGIN_IMPORT : ORIGIN_NODE;
	totals->stored[origin] += stored;
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
		totals->losses[origin][cause] =
			stats_sum(totals->losses[origin][cause], losses[cause]);
	counters->totals_changed = true;
}

static void on_kernel(void *context, struct place place, uint64_t id, const char *name,
		      enum kernel_class class, struct kernel_totals added)
{
	struct counters *counters = context;
	enum origin origin = place.imported ? ORIGIN_IMPORT : ORIGIN_NODE;
	struct kernel_totals *classes =
		place.imported ? counters->totals.imported
			       : find_gpu(&counters->totals, place.device)->classes;
	kernel_totals_add(&classes[class], added);
	ranking_add(&counters->rankings[origin], id, name, class, added);
	counters->totals_changed = counters->ranking_changed[origin] = true;
}

static void on_busy(void *context, struct place place, uint64_t ns)
{
	struct counters *counters = context;
	if (place.imported)
		return;
	struct gpu_totals *gpu = find_gpu(&counters->totals, place.device);
	gpu->busy_ns = stats_sum(gpu->busy_ns, ns);
	counters->totals_changed = true;
}

/* Returns NULL if all places are taken by jobs that still take steps. */
static struct step_totals *find_steps(struct totals *totals, struct place place, uint64_t now_ns)
{
	struct step_totals wanted = {.gpu = find_gpu(totals, place.device)->labels};
	snprintf(wanted.job, sizeof(wanted.job), "%s", place.job.name ?: "");
	snprintf(wanted.namespace, sizeof(wanted.namespace), "%s", place.job.namespace ?: "");
	struct step_totals *oldest = totals->steps;
	for (struct step_totals *each = oldest; each < totals->steps + totals->step_count; each++) {
		if (is_same_gpu(&each->gpu, &wanted.gpu) && strcmp(each->job, wanted.job) == 0 &&
		    strcmp(each->namespace, wanted.namespace) == 0) {
			each->gpu = wanted.gpu;
			return each;
		}
		if (each->added_ns < oldest->added_ns)
			oldest = each;
	}
	if (totals->step_count < COUNTERS_MAX_STEP_TOTALS)
		oldest = &totals->steps[totals->step_count++];
	else if (now_ns - oldest->added_ns < STEPS_KEPT_NS)
		return NULL;
	*oldest = wanted;
	return oldest;
}

static void on_steps(void *context, struct place place, const struct stats *steps)
{
	struct counters *counters = context;
	if (place.imported)
		return;
	uint64_t now_ns = clock_steady_ns();
	struct step_totals *totals = find_steps(&counters->totals, place, now_ns);
	counters->totals_changed = true;
	if (!totals)
		return;
	totals->added_ns = now_ns;
	totals->steps += steps->count;
	totals->ns = stats_sum(totals->ns, steps->total_ns);
	for (int cause = 0; cause < IDLE_CAUSE_COUNT; cause++)
		totals->idle_ns[cause] =
			stats_sum(totals->idle_ns[cause],
				  (uint64_t)steps_sum(steps, steps_metric_of_cause(cause)));
}

static void on_begin(void *context)
{
	struct counters *counters = context;
	if (counters->totals_changed)
		counters->totals = counters->committed.totals;
	counters->totals_changed = false;
	for (int origin = 0; origin < ORIGIN_COUNT; origin++) {
		if (counters->ranking_changed[origin])
			ranking_discard(&counters->rankings[origin]);
		counters->ranking_changed[origin] = false;
	}
}

static void on_commit(void *context, uint64_t now_ns)
{
	struct counters *counters = context;
	if (!counters->totals_changed)
		return;
	counters->totals_changed = false;
	for (int origin = 0; origin < ORIGIN_COUNT; origin++) {
		if (counters->ranking_changed[origin])
			ranking_commit(&counters->rankings[origin], now_ns);
		counters->ranking_changed[origin] = false;
	}
	pthread_mutex_lock(&counters->lock);
	counters->committed.totals = counters->totals;
	for (int origin = 0; origin < ORIGIN_COUNT; origin++)
		counters->committed.tops[origin] = counters->rankings[origin].top;
	pthread_mutex_unlock(&counters->lock);
}

struct counters *counters_new(void)
{
	struct counters *counters = calloc(1, sizeof(*counters));
	if (!counters)
		return NULL;
	counters->observer = (struct store_observer){.begin = on_begin,
						     .records = on_records,
						     .kernel = on_kernel,
						     .busy = on_busy,
						     .steps = on_steps,
						     .commit = on_commit,
						     .context = counters};
	counters->rankings[ORIGIN_NODE].places = RANKING_MAX_TOP;
	counters->rankings[ORIGIN_IMPORT].places = IMPORT_TOP;
	pthread_mutex_init(&counters->lock, NULL);
	return counters;
}

void counters_free(struct counters *counters)
{
	if (!counters)
		return;
	for (int origin = 0; origin < ORIGIN_COUNT; origin++)
		ranking_release(&counters->rankings[origin]);
	pthread_mutex_destroy(&counters->lock);
	free(counters);
}

const struct store_observer *counters_observer(const struct counters *counters)
{
	return &counters->observer;
}

void counters_read(struct counters *counters, struct counts *out)
{
	pthread_mutex_lock(&counters->lock);
	*out = counters->committed;
	pthread_mutex_unlock(&counters->lock);
}
