/* Lists the ranks or GPUs that are to be compared, called members, with the kernels that each ran.
 */
#pragma once

#include "tools/kprofctl/analysis/stragglers/measures/kernel_sums.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* One member's calls of one kernel, or of one shape of it. It borrows the keys. */
struct sample {
	const struct lasting_keys *keys;
	/* These two repeat what the keys say, since sorting would be slow to look there. */
	uint64_t kernel_id;
	/* The kernel is a collective, whose time is mostly waiting. */
	bool waits;
	size_t member;
	double count;
	double total_ns;
	/* This is the sum of the calls' squared differences from their mean. */
	double m2;
};

/* It owns its array. A zeroed one is empty. */
struct samples {
	struct sample *items;
	size_t count;
	size_t capacity;
};

struct member {
	/* This gives the job, the rank, and the host and GPU that it used most. */
	const Kprof__Group *group;
	/* There is one sample for each kernel, sorted by the kernel's id. */
	const struct sample *calls;
	size_t call_count;
	/* Members are compared only with those that have the same number here. It starts as 0. */
	size_t peer_set;
	/* No other member makes the same calls, so its peers are only the most similar ones. */
	bool unlike;
};

struct members {
	bool by_gpu;
	/* The items are sorted by job, and then by rank or GPU. */
	struct member *items;
	size_t count;
	struct samples samples;
};

/* Returns whether the group belongs to a member: whether it has a rank, or with `by_gpu` a GPU. */
bool members_include(const Kprof__Group *group, bool by_gpu);

/*
 * Makes a member for each rank, or with `by_gpu` for each GPU of each job. The members borrow from
 * the sums. The caller releases *members, also after a failure. Returns 0 or -ENOMEM.
 */
int members_list(struct kernel_slice sums, bool by_gpu, struct members *members);
void members_release(struct members *members);

/* Returns the index of the member with the job and the rank or GPU of `whose`, or -1. */
ptrdiff_t members_find(const struct members *members, const Kprof__Group *whose);

/* Returns the index of the member that is this rank of this job, or -1. */
ptrdiff_t members_find_rank(const struct members *members, struct job job, uint32_t rank);

/* Appends a sample for each sum that belongs to one of the members. Returns 0 or -ENOMEM. */
int members_take_samples(const struct members *members, struct kernel_slice sums,
			 struct samples *samples);

/* Compares the jobs of two groups like strcmp. */
int members_compare_jobs(const Kprof__Group *a, const Kprof__Group *b);

struct index_range {
	size_t first;
	size_t count;
};

/* Returns the group that says whose an item of an array is. */
typedef const Kprof__Group *owner_getter(const void *items, size_t index);

/* Returns which items of an array that is sorted by job belong to this one. */
struct index_range members_find_job(const void *items, size_t count, owner_getter *whose,
				    struct job job);

/* Compares two texts like strcmp, and treats NULL as "". */
int members_compare_texts(const char *a, const char *b);

/* Compares the GPUs of two groups like strcmp. Returns 0 if they are the same GPU. */
int members_compare_gpus(const Kprof__Group *a, const Kprof__Group *b);

/* Returns whether two devices of one process are the same. Either may be NULL. */
bool members_same_device(const Kprof__Device *a, const Kprof__Device *b);

/*
 * Returns the median of the finite values, or NAN if there are none, and overwrites the values. Of
 * two middle values it takes the lower, so that half of the peers may be slow.
 */
double members_median(double *values, size_t count);

struct norm {
	double typical;
	/* Above this, a value is outside the spread of the peers. */
	double limit;
};

/*
 * Returns the median of the finite values and the limit of their spread, and overwrites them. The
 * spread is measured by the median absolute deviation, which one slow peer cannot inflate.
 */
struct norm members_norm(double *values, size_t count);
