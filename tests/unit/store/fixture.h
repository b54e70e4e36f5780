/* A real store in a folder of its own, with a clock that the test sets. */
#pragma once

#include "daemon/store/read/snapshot.h"
#include "daemon/store/write/store.h"
#include "proto/util/clock.h"

#define BENCH_MAX_NAMES 8
/* 2026-01-01 00:00:00 UTC */
#define BENCH_EPOCH_NS (1767225600 * SECOND_NS)

struct bench {
	char dir[64];
	char path[80];
	struct retention retention;
	struct store_file *file;
	struct store *store;
	uint64_t now_ns;
};

void bench_make(struct bench *bench, struct retention retention);
int bench_open(struct bench *bench);
void bench_close(struct bench *bench);
void bench_destroy(struct bench *bench);
/* Folds and tidies until nothing is left to do. */
int bench_settle(struct bench *bench);

/* A batch of `count` records, a millisecond apart, over names that no other source has. */
struct parcel {
	uint32_t source;
	uint64_t number;
	Kprof__Kind kind;
	size_t count;
	uint64_t start_ns;
	bool goodbye;
};

struct sums {
	uint64_t count;
	uint64_t total_ns;
};

/* Commits it, with a device, a span, a pause and 1 lost record. Adds it to *sent if that works. */
int bench_send(struct bench *bench, struct parcel parcel, struct sums *sent);

struct tally {
	/* Minutes and hours include the blocks past the watermark. */
	struct sums blocks, minutes, hours;
	uint64_t lost;
	uint64_t sources;
	uint64_t names;
};

/* Reads all of the store, as a query would. */
int bench_tally(struct bench *bench, struct tally *tally);
void bench_check_integrity(const struct bench *bench);
