/* A real store in a folder of its own, with a clock that the test sets. */
#pragma once

#include "daemon/store/read/snapshot.h"
#include "daemon/store/write/store.h"
#include "proto/util/clock.h"

#define FIXTURE_MAX_NAMES 8
/* 2026-01-01 00:00:00 UTC */
#define FIXTURE_EPOCH_NS (1767225600 * SECOND_NS)

struct fixture {
	char dir[64];
	char path[80];
	struct retention retention;
	struct store_file *file;
	struct store *store;
	/* This is the true time. The steady clock follows it, and the wall clock is off by the
	 * error. */
	uint64_t now_ns;
	int64_t wall_error_ns;
	uint64_t boot;
	/* New sources belong to this user. */
	uint32_t uid;
};

void fixture_make(struct fixture *fixture, struct retention retention);
struct store_time fixture_time(const struct fixture *fixture);
int fixture_open(struct fixture *fixture);
void fixture_close(struct fixture *fixture);
void fixture_destroy(struct fixture *fixture);
/* Folds and applies retention until nothing is left to do. */
int fixture_settle(struct fixture *fixture);

/* A batch of `count` records, a millisecond apart, over names that no other source has. */
struct test_batch {
	uint32_t source;
	uint64_t number;
	Kprof__Kind kind;
	size_t count;
	uint64_t start_ns;
	bool goodbye;
	/* If it is not 0, the records are this far apart instead. */
	uint64_t step_ns;
};

struct sums {
	uint64_t count;
	uint64_t total_ns;
};

/* Commits it, with a device, a span, a pause and 1 lost record. Adds it to *sent if that works. */
int fixture_send(struct fixture *fixture, struct test_batch sent_batch, struct sums *sent);
/* Commits a batch of the source with this pid. */
int fixture_commit(struct fixture *fixture, uint32_t pid, struct batch *batch);

struct tally {
	/* Minutes and hours include the blocks past the watermark. */
	struct sums blocks, minutes, hours;
	uint64_t lost;
	uint64_t sources;
	uint64_t names;
};

/* Reads all of the store, as a query would. */
int fixture_tally(struct fixture *fixture, struct tally *tally);
void fixture_check_integrity(const struct fixture *fixture);
