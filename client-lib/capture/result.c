/* Collects a span's records and statistics, and answers the public kprof_result_* calls. */
#include "client-lib/capture/result.h"

#include <stdlib.h>

#include "client-lib/base/sized.h"
#include "proto/util/array.h"
#include "proto/util/hash.h"

/* Names past this many bytes are dropped, with their records. */
#define MAX_NAME_BYTES (64U << 20)

_Static_assert((int)KPROF_KIND_COPY == (int)KPROF__KIND__KIND_MEMCPY &&
		       (int)KPROF_KIND_FILL == (int)KPROF__KIND__KIND_MEMSET &&
		       (int)KPROF_KIND_RANGE == (int)KPROF__KIND__KIND_RANGE,
	       "the two lists agree");
_Static_assert(KPROF_UNKNOWN == VALUE_UNKNOWN, "values pass unchanged");

struct result_name {
	UT_hash_handle hh;
	/* These count only the kernels with this name. */
	struct kprof_statistics statistics;
	char text[];
};

struct kprof_result {
	struct kprof_summary summary;
	uint32_t max_records;
	struct result_name *names;
	size_t name_bytes;
	/* There are summary.kernel_names of these. */
	struct kprof_statistics **kernels;
	size_t kernel_capacity;
	/* There are summary.records of these. Each owns its metrics. */
	struct record *records;
	size_t record_capacity;
};

struct kprof_result *result_new(uint32_t max_records)
{
	struct kprof_result *result = calloc(1, sizeof(*result));
	if (result)
		result->max_records = max_records;
	return result;
}

struct kprof_summary *result_summary(struct kprof_result *result)
{
	return &result->summary;
}

static struct result_name *keep_name(struct kprof_result *result, const char *text)
{
	size_t length = strnlen(text, LIMIT_NAME_BYTES + 1);
	struct result_name *name;
	HASH_FIND(hh, result->names, text, length, name);
	size_t bytes = sizeof(*name) + length + 1;
	if (name || length > LIMIT_NAME_BYTES || result->name_bytes + bytes > MAX_NAME_BYTES ||
	    !(name = calloc(1, bytes)))
		return name;
	name->statistics.name = memcpy(name->text, text, length);
	HASH_ADD_KEYPTR(hh, result->names, name->text, length, name);
	if (!HASH_ADDED(name)) {
		free(name);
		return NULL;
	}
	result->name_bytes += bytes;
	return name;
}

static void merge(struct kprof_statistics *into, const struct kprof_statistics *from)
{
	if (!into->count || from->min_ns < into->min_ns)
		into->min_ns = from->min_ns;
	if (from->max_ns > into->max_ns)
		into->max_ns = from->max_ns;
	into->count += from->count;
	into->total_ns += from->total_ns;
}

static int count_kernel(struct kprof_result *result, struct kprof_statistics *statistics,
			uint64_t duration_ns)
{
	struct kprof_summary *summary = &result->summary;
	if (!statistics->count) {
		size_t needed = summary->kernel_names + 1;
		if (ARRAY_RESERVE(result->kernels, result->kernel_capacity, needed) < 0)
			return -ENOMEM;
		result->kernels[summary->kernel_names++] = statistics;
	}
	merge(statistics, &(struct kprof_statistics){.count = 1,
						     .total_ns = duration_ns,
						     .min_ns = duration_ns,
						     .max_ns = duration_ns});
	summary->kernel_count++;
	summary->kernel_total_ns += duration_ns;
	return 0;
}

static bool keep_record(struct kprof_result *result, const struct record *record, const char *name)
{
	size_t index = result->summary.records;
	if (index == result->max_records ||
	    ARRAY_RESERVE(result->records, result->record_capacity, index + 1) < 0)
		return false;
	size_t metric_bytes = record->metric_count * sizeof(*record->metrics);
	void *metrics = metric_bytes ? malloc(metric_bytes) : NULL;
	if (metric_bytes && !metrics)
		return false;
	struct record *kept = &result->records[result->summary.records++];
	*kept = *record;
	kept->name = name;
	kept->metrics = metrics ? memcpy(metrics, record->metrics, metric_bytes) : NULL;
	return true;
}

void result_add(struct kprof_result *result, const struct record *record)
{
	struct result_name *name = keep_name(result, record->name);
	uint64_t duration_ns = record->values.end_ns - record->values.start_ns;
	if (!name || (record->kind == KPROF__KIND__KIND_KERNEL &&
		      count_kernel(result, &name->statistics, duration_ns) < 0))
		result->summary.dropped++;
	else if (!keep_record(result, record, name->text))
		result->summary.records_omitted++;
}

void result_count_loss(struct kprof_result *result, Kprof__LossCause cause, uint64_t count)
{
	if (cause == KPROF__LOSS_CAUSE__LOSS_INVALID)
		result->summary.invalid += count;
	else
		result->summary.dropped += count;
}

static int compare(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static int by_largest_total(const void *left, const void *right)
{
	const struct kprof_statistics *a = *(struct kprof_statistics *const *)left;
	const struct kprof_statistics *b = *(struct kprof_statistics *const *)right;
	return a->total_ns != b->total_ns ? compare(b->total_ns, a->total_ns)
					  : strcmp(a->name, b->name);
}

/* The outer of two ranges comes first. */
static int by_start(const void *left, const void *right)
{
	const struct record_values *a = &((const struct record *)left)->values;
	const struct record_values *b = &((const struct record *)right)->values;
	return a->start_ns != b->start_ns ? compare(a->start_ns, b->start_ns)
					  : compare(b->end_ns, a->end_ns);
}

void result_finish(struct kprof_result *result)
{
	if (result->kernels)
		qsort(result->kernels, result->summary.kernel_names, sizeof(*result->kernels),
		      by_largest_total);
	if (result->records)
		qsort(result->records, result->summary.records, sizeof(*result->records), by_start);
}

int kprof_result_summary(const struct kprof_result *result, struct kprof_summary *summary)
{
	return result ? sized_write(summary, &result->summary, sizeof(*summary)) : -EINVAL;
}

static void include(struct kprof_statistics *sum, const struct kprof_statistics *kernel)
{
	if (!sum->names++)
		sum->name = kernel->name;
	merge(sum, kernel);
	sum->avg_ns = (sum->total_ns + sum->count / 2) / sum->count;
}

static int give_statistics(struct kprof_statistics *out, const struct kprof_statistics *sum)
{
	int rc = sized_write(out, sum, sizeof(*sum));
	return rc == 0 && !sum->count ? -ENOENT : rc;
}

int kprof_result_find(const struct kprof_result *result, const char *name, enum kprof_match match,
		      struct kprof_statistics *statistics)
{
	if (!result || !name || (match != KPROF_MATCH_WHOLE && match != KPROF_MATCH_PART))
		return -EINVAL;
	struct kprof_statistics sum = {0};
	for (size_t i = 0; i < result->summary.kernel_names; i++) {
		const struct kprof_statistics *kernel = result->kernels[i];
		if (match == KPROF_MATCH_PART ? strstr(kernel->name, name) != NULL
					      : strcmp(kernel->name, name) == 0)
			include(&sum, kernel);
	}
	return give_statistics(statistics, &sum);
}

int kprof_result_kernel(const struct kprof_result *result, uint64_t index,
			struct kprof_statistics *statistics)
{
	if (!result)
		return -EINVAL;
	struct kprof_statistics sum = {0};
	if (index < result->summary.kernel_names)
		include(&sum, result->kernels[index]);
	return give_statistics(statistics, &sum);
}

static uint64_t widen(uint32_t attribute)
{
	return attribute == SHAPE_UNKNOWN ? KPROF_UNKNOWN : attribute;
}

static void describe_record(const struct record *record, struct kprof_record *out)
{
	const struct record_values *values = &record->values;
	bool on_host = kind_is_on_host(record->kind);
	const struct shape *shape = on_host ? &shape_none : &values->shape;
	*out = (struct kprof_record){
		.kind = record->kind,
		.name = record->name,
		.start_ns = values->start_ns,
		.end_ns = values->end_ns,
		.metrics = record->metrics,
		.metric_count = record->metric_count,
		.category = record->category,
		.thread = on_host ? values->thread : KPROF_UNKNOWN,
		.depth = on_host ? values->depth : KPROF_UNKNOWN,
		.self_ns = on_host ? values->self_ns : KPROF_UNKNOWN,
		.device = on_host ? KPROF_UNKNOWN : values->device,
		.stream = on_host ? KPROF_UNKNOWN : values->stream,
		.correlation = values->correlation,
		.bytes = on_host ? KPROF_UNKNOWN : values->bytes,
		.registers = widen(shape->registers),
		.shared_bytes = widen(shape->shared_bytes),
	};
	if (shape->grid[0] != SHAPE_UNKNOWN)
		memcpy(out->grid, shape->grid, sizeof(out->grid));
	if (shape->block[0] != SHAPE_UNKNOWN)
		memcpy(out->block, shape->block, sizeof(out->block));
}

int kprof_result_record(const struct kprof_result *result, uint64_t index,
			struct kprof_record *record)
{
	if (!result || index >= result->summary.records)
		return result ? -ENOENT : -EINVAL;
	struct kprof_record found;
	describe_record(&result->records[index], &found);
	return sized_write(record, &found, sizeof(found));
}

void kprof_result_clear(struct kprof_result *result)
{
	if (!result)
		return;
	struct kprof_summary summary = result->summary;
	for (size_t i = 0; i < summary.records; i++)
		free((void *)result->records[i].metrics);
	free(result->records);
	free(result->kernels);
	HASH_RELEASE(result->names, free);
	summary.kernel_total_ns = summary.kernel_count = summary.kernel_names = 0;
	summary.records = summary.records_omitted = summary.dropped = summary.invalid = 0;
	*result = (struct kprof_result){.summary = summary};
}

void kprof_result_free(struct kprof_result *result)
{
	kprof_result_clear(result);
	free(result);
}
