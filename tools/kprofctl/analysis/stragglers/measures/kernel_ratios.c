/*
 * A cohort is the samples that can be compared: those of one kernel and shape in one set of peers,
 * and for GPUs also of one model. The cohort's median duration says how long a member's calls would
 * typically take. Collectives are added up apart from other kernels, since their time is mostly
 * waiting.
 */
#include "tools/kprofctl/analysis/stragglers/measures/kernel_ratios.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proto/model/shape.h"

/* On a slow GPU, the kernels that are slower have at least this share of the time. */
#define SLOWER_TIME_SHARE (2.0 / 3)
/* GEMMs with this share of the time must be slower too, since they follow the clock closely. */
#define TELLING_GEMM_SHARE 0.05
/* Even ratios deviate from their mean by at most this share of the slowdown. */
#define EVEN_DEVIATION 0.25
#define BUCKET_BITS 10

struct entry {
	struct sample sample;
	struct shape shape;
	double count_ratio;
};

struct comparing {
	const struct members *members;
	double threshold;
	struct entry *entries;
	size_t count;
	struct kernel_ratios *ratios;
	/* Room for a value of each entry. */
	double *values;
};

static int compare_cohorts(const struct entry *a, const struct entry *b,
			   const struct members *members)
{
	int difference = COMPARE(a->sample.kernel_id, b->sample.kernel_id);
	if (difference == 0)
		difference = COMPARE(members->items[a->sample.member].peer_set,
				     members->items[b->sample.member].peer_set);
	if (difference == 0)
		difference = memcmp(&a->shape, &b->shape, sizeof(a->shape));
	if (difference == 0 && members->by_gpu)
		difference = members_compare_texts(a->sample.keys->whose->gpu->name,
						   b->sample.keys->whose->gpu->name);
	return difference;
}

static int compare_owners(const void *a, const void *b)
{
	return COMPARE(((const struct entry *)a)->sample.member,
		       ((const struct entry *)b)->sample.member);
}

static int compare_by_cohort(const void *a, const void *b, void *comparing)
{
	return compare_cohorts(a, b, ((const struct comparing *)comparing)->members)
		       ?: compare_owners(a, b);
}

/*
 * A kernel's id is a hash, so its first bits spread the samples over buckets. Most buckets then
 * have one kernel, whose samples are in the sequence of their members already.
 */
static void sort_entries(struct comparing *comparing, const struct samples *samples)
{
	size_t starts[(1U << BUCKET_BITS) + 1] = {0};
	for (size_t i = 0; i < samples->count; i++)
		starts[(samples->items[i].kernel_id >> (64 - BUCKET_BITS)) + 1]++;
	for (size_t bucket = 1; bucket < 1U << BUCKET_BITS; bucket++)
		starts[bucket] += starts[bucket - 1];
	struct entry *entries = comparing->entries;
	for (size_t i = 0; i < samples->count; i++) {
		const struct sample *sample = &samples->items[i];
		struct entry *entry = &entries[starts[sample->kernel_id >> (64 - BUCKET_BITS)]++];
		*entry = (struct entry){*sample, shape_none, NAN};
		shape_from_message(sample->keys->whose->shape, &entry->shape);
	}
	for (size_t bucket = 0, first = 0; bucket < 1U << BUCKET_BITS; first = starts[bucket++]) {
		size_t next = first + 1, end = starts[bucket];
		while (next < end &&
		       compare_by_cohort(&entries[next - 1], &entries[next], comparing) <= 0)
			next++;
		if (next < end)
			qsort_r(&entries[first], end - first, sizeof(*entries), compare_by_cohort,
				comparing);
	}
}

/* Leaves one entry for each member of each cohort. */
static void sort_into_cohorts(struct comparing *comparing, const struct samples *samples)
{
	struct entry *entries = comparing->entries;
	for (size_t i = 0; i < samples->count; i++) {
		const struct sample *sample = &samples->items[i];
		if (!sample->waits)
			comparing->ratios[sample->member].all_compute_ns += sample->total_ns;
	}
	sort_entries(comparing, samples);
	size_t kept = 0;
	for (size_t i = 0; i < samples->count; i++) {
		if (kept && compare_by_cohort(&entries[kept - 1], &entries[i], comparing) == 0) {
			entries[kept - 1].sample.count += entries[i].sample.count;
			entries[kept - 1].sample.total_ns += entries[i].sample.total_ns;
			entries[kept - 1].sample.m2 += entries[i].sample.m2;
		} else {
			entries[kept++] = entries[i];
		}
	}
	comparing->count = kept;
}

static void add_spent(struct spent *spent, double own_ns, double typical_ns)
{
	spent->own_ns += own_ns;
	spent->typical_ns += typical_ns;
}

static void add_compute(struct kernel_ratios *ratios, const struct entry *entry, double typical_ns,
			double threshold)
{
	const Kprof__Kernel *kernel = entry->sample.keys->work->kernel;
	double own_ns = entry->sample.total_ns;
	add_spent(&ratios->compute, own_ns, typical_ns);
	ratios->error_ns += sqrt(entry->sample.m2);
	if (strcmp(kernel->class_name, "gemm") == 0)
		add_spent(&ratios->gemms, own_ns, typical_ns);
	if (entry->shape.grid[0] != SHAPE_UNKNOWN)
		ratios->shaped_ns += own_ns;
	if (typical_ns > 0) {
		ratios->compute_kernels++;
		ratios->squares_ns += own_ns * own_ns / typical_ns;
	}
	if (own_ns > typical_ns * (1 + threshold / 2)) {
		ratios->slower_ns += typical_ns;
		ratios->slower_kernels += typical_ns > 0;
	}
	if (own_ns - typical_ns > ratios->worst_excess_ns) {
		ratios->worst_excess_ns = own_ns - typical_ns;
		ratios->worst_kernel = kernel;
		ratios->worst_ratio = own_ns / typical_ns;
	}
}

static void compare_cohort(const struct comparing *comparing, struct entry *entries, size_t count)
{
	double *values = comparing->values;
	for (size_t i = 0; i < count; i++)
		values[i] = entries[i].sample.count;
	double typical_count = members_median(values, count);

	/* In a collective it is the slow member whose time is short. */
	bool waits = entries->sample.waits;
	double sign = waits ? -1 : 1;
	for (size_t i = 0; i < count; i++)
		values[i] = sign * entries[i].sample.total_ns / entries[i].sample.count;
	double average_ns = sign * members_median(values, count);

	for (struct entry *entry = entries; entry < entries + count; entry++) {
		const struct sample *sample = &entry->sample;
		struct kernel_ratios *ratios = &comparing->ratios[sample->member];
		entry->count_ratio = sample->count / typical_count;
		ratios->shared_kernels++;
		if (waits)
			add_spent(&ratios->waiting, sample->total_ns, average_ns * sample->count);
		else
			add_compute(ratios, entry, average_ns * sample->count,
				    comparing->threshold);
	}
}

static void compare_all_cohorts(struct comparing *comparing)
{
	struct entry *entries = comparing->entries;
	for (size_t first = 0, end = 0; first < comparing->count; first = end) {
		while (end < comparing->count &&
		       compare_cohorts(&entries[first], &entries[end], comparing->members) == 0)
			end++;
		if (end - first > 1)
			compare_cohort(comparing, entries + first, end - first);
	}
}

/* `starts` has a zero for each member, and one more. */
static void find_progress(struct comparing *comparing, size_t *starts)
{
	const struct entry *entries = comparing->entries;
	size_t members = comparing->members->count;
	for (size_t i = 0; i < comparing->count; i++)
		starts[entries[i].sample.member + 1]++;
	for (size_t member = 1; member < members; member++)
		starts[member] += starts[member - 1];
	for (size_t i = 0; i < comparing->count; i++)
		comparing->values[starts[entries[i].sample.member]++] = entries[i].count_ratio;
	for (size_t member = 0, first = 0; member < members; first = starts[member++])
		comparing->ratios[member].progress =
			members_median(&comparing->values[first], starts[member] - first);
}

int kernel_ratios_find(const struct members *members, const struct samples *samples,
		       double threshold, struct kernel_ratios *ratios)
{
	struct comparing comparing = {
		.members = members,
		.threshold = threshold,
		.entries = calloc(samples->count + 1, sizeof(struct entry)),
		.ratios = ratios,
		.values = calloc(samples->count + 1, sizeof(double)),
	};
	for (size_t i = 0; i < members->count; i++)
		ratios[i] = (struct kernel_ratios){.progress = NAN};
	size_t *starts = calloc(members->count + 1, sizeof(*starts));
	int rc = comparing.entries && comparing.values && starts ? 0 : -ENOMEM;
	if (rc == 0) {
		sort_into_cohorts(&comparing, samples);
		compare_all_cohorts(&comparing);
		find_progress(&comparing, starts);
	}
	free(starts);
	free(comparing.entries);
	free(comparing.values);
	return rc;
}

bool kernel_ratios_are_comparable(const struct kernel_ratios *ratios)
{
	return ratios->compute.own_ns > ratios->all_compute_ns / 2;
}

bool kernel_ratios_have_shapes(const struct kernel_ratios *ratios)
{
	return ratios->shaped_ns > ratios->compute.own_ns / 2;
}

bool kernel_ratios_all_slower(const struct kernel_ratios *ratios, double threshold)
{
	double typical_ns = ratios->compute.typical_ns;
	if (ratios->gemms.typical_ns > TELLING_GEMM_SHARE * typical_ns &&
	    spent_ratio(ratios->gemms) <= 1 + threshold / 2)
		return false;
	return kernel_ratios_are_comparable(ratios) &&
	       spent_ratio(ratios->compute) > 1 + threshold &&
	       ratios->slower_ns >= SLOWER_TIME_SHARE * typical_ns &&
	       2 * ratios->slower_kernels > ratios->compute_kernels;
}

bool kernel_ratios_are_even(const struct kernel_ratios *ratios)
{
	double mean = spent_ratio(ratios->compute);
	double variance = ratios->squares_ns / ratios->compute.typical_ns - mean * mean;
	return sqrt(fmax(variance, 0)) <= EVEN_DEVIATION * (mean - 1);
}

void verdict_set_worst_kernel(struct verdict *verdict, const struct kernel_ratios *ratios)
{
	const char *name = ratios->worst_kernel ? ratios->worst_kernel->short_name : "a kernel";
	size_t length = strnlen(name, sizeof(verdict->worst_kernel) - 1);
	/* A name is not cut within a character of UTF-8. */
	while (length && (name[length] & 0xC0) == 0x80)
		length--;
	memcpy(verdict->worst_kernel, name, length);
	verdict->worst_kernel[length] = 0;
	verdict->worst_ratio = ratios->worst_ratio;
}
