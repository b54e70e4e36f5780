/* Hands each record or loss to the thread's recorder and to the open span. */
#include "client-lib/capture/dispatch.h"

#include <math.h>
#include <string.h>

#include "client-lib/base/intern.h"
#include "client-lib/capture/capture.h"
#include "client-lib/process/process.h"
#include "client-lib/process/recorder.h"

int dispatch_record(const struct record *record, unsigned audiences)
{
	if (audiences & AUDIENCE_PROFILE)
		capture_add(record);
	return audiences & AUDIENCE_STREAM ? recorder_add_one(record) : 0;
}

int dispatch_with_given_metrics(const struct record *record, unsigned audiences)
{
	if (!record->metric_count || !audiences)
		return dispatch_record(record, audiences);
	struct metrics metrics;
	metrics.count = 0;
	int rc = metrics_add(&metrics, record->metrics, record->metric_count);
	if (rc < 0)
		return dispatch_loss_at(rc, audiences, record->values.start_ns);
	struct record measured = *record;
	measured.metrics = metrics.items;
	measured.metric_count = metrics.count;
	return dispatch_record(&measured, audiences);
}

int dispatch_loss(int rc, unsigned audiences)
{
	return dispatch_loss_at(rc, audiences, 0);
}

int dispatch_loss_at(int rc, unsigned audiences, uint64_t start_ns)
{
	/* A wrong call is not a record. */
	if (rc == -EINVAL)
		return rc;
	if (audiences & AUDIENCE_PROFILE)
		capture_count_loss(record_loss_cause(rc), 1);
	if (audiences & AUDIENCE_STREAM)
		process_count_loss(record_loss_cause(rc), 1, start_ns, start_ns);
	return rc;
}

static int add_metric(struct metrics *metrics, const struct kprof_metric *given)
{
	if (!given->name || !*given->name)
		return -EINVAL;
	if (strnlen(given->name, LIMIT_TEXT_BYTES + 1) > LIMIT_TEXT_BYTES)
		return -E2BIG;
	const char *name = intern_text(given->name);
	if (!name)
		return -ENOBUFS;

	struct kprof_metric *metric = metrics->items;
	while (metric < metrics->items + metrics->count && metric->name != name)
		metric++;
	if (metric == metrics->items + KPROF_METRICS_MAX)
		return -E2BIG;
	if (metric == metrics->items + metrics->count)
		metrics->items[metrics->count++] = (struct kprof_metric){.name = name};
	double sum = metric->value + given->value;
	metric->value = isfinite(sum) ? sum : NAN;
	return 0;
}

int metrics_add(struct metrics *metrics, const struct kprof_metric *given, size_t count)
{
	int rc = count && !given ? -EINVAL : 0;
	for (size_t i = 0; rc == 0 && i < count; i++)
		rc = add_metric(metrics, &given[i]);
	return rc;
}
