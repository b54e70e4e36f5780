/*
 * Finds the intervals in which one process leaves one GPU idle, and gives each of them one cause.
 * GPU records are enough. What is known of the host makes the answer surer.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/model/columns.h"
#include "proto/model/idle.h"

/* What a GPU record is, as far as the idle time next to it is concerned. */
enum idle_activity {
	IDLE_ACTIVITY_KERNEL,
	IDLE_ACTIVITY_COPY_FROM_HOST,
	IDLE_ACTIVITY_COPY_TO_HOST,
	/* A memset, or a copy in any other direction. */
	IDLE_ACTIVITY_OTHER,
};

/* Returns the activity of a kernel, copy or memset. It reads the name, so keep the result. */
enum idle_activity idle_activity_of(Kprof__Kind kind, const char *name);
/* Returns whether a range of this name is the host waiting for a batch, as in PyTorch's loader. */
bool idle_range_is_loader(const char *name);

/* A kernel, copy or memset. */
struct idle_record {
	uint64_t start_ns;
	uint64_t end_ns;
	/* Each of these two is VALUE_UNKNOWN if the record has none. */
	uint64_t bytes;
	uint64_t correlation;
	enum idle_activity activity;
	/* It is a kernel that the process has never run, and idle_wait_recurs does not hold. */
	bool first_call;
};

/* What the host did during the idle interval before a record. All zeros means nothing is known. */
struct idle_host {
	/* The call that launched the record returned at this time. */
	uint64_t launched_ns;
	/* A synchronising call was waiting for the GPU as the interval began. */
	bool synchronised;
	/* At least half of the interval lies in a range for which idle_range_is_loader holds. */
	bool in_loader;
};

struct idle_interval {
	uint64_t from_ns;
	uint64_t to_ns;
	enum idle_cause cause;
	/* The record that ends the interval was launched long before, so the host was not late. */
	bool was_queued;
};

/* It follows one process on one GPU. All zeros is the start. It owns nothing and may be copied. */
struct idle_tracker {
	bool started;
	/* This is the latest end of any record so far, where the next idle interval would begin. */
	uint64_t busy_until_ns;
	/* These describe the record that ends there. */
	enum idle_activity last_activity;
	uint64_t last_bytes;
	uint64_t last_correlation;
	/* This is the highest recent correlation id, and how many records came after that one. */
	uint64_t highest_correlation;
	unsigned highest_age;
	/* Each of the latest records has a bit, which is set if it followed a short interval. */
	uint32_t short_intervals;
};

/*
 * Takes the next record, in order of start. `host` may be NULL. Returns true, and sets *interval,
 * if the GPU was idle between the earlier records and this one.
 */
bool idle_tracker_add(struct idle_tracker *tracker, const struct idle_record *record,
		      const struct idle_host *host, struct idle_interval *interval);

struct idle_later_record {
	uint64_t start_ns;
	uint64_t end_ns;
	/* It has the name of the record at place 0. */
	bool same_name;
};

/* Returns the record that starts `place` records after `first`, which is of the caller's type. */
typedef struct idle_later_record idle_later_fn(const void *first, size_t place);

/*
 * Returns whether the GPU waits at least half as long before later calls of a kernel as before its
 * first. Such a wait is part of every step, as in a pipeline, and is not start-up. `first` stands
 * for the first call, which is the tracker's next record, and `count` records are known from there
 * on.
 */
bool idle_wait_recurs(const struct idle_tracker *tracker, const void *first, size_t count,
		      idle_later_fn *later);
