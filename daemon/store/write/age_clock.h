/*
 * The store's own clock, by which the age of its rows is measured. The wall clock may be wrong by
 * years, so this one starts from it and then advances only by time that has certainly passed.
 */
#pragma once

#include "daemon/store/sqlite/db.h"

/* This is one reading of the machine's clocks. */
struct store_time {
	uint64_t wall_ns;
	uint64_t steady_ns;
	/* Steady times can be compared only if this is equal. It is 0 if it is not known. */
	uint64_t boot;
};

struct store_time store_time_now(void);

struct age_clock {
	/* It is 0 until the first transaction. */
	uint64_t now_ns;
	/* The machine's clocks showed this at now_ns. */
	struct store_time time;
	/* The wall clock has moved this much further than this clock. Whoever logs it resets it. */
	int64_t step_ns;
	/* The file's copy is out of date even if the transaction changes nothing. */
	bool must_save;
	int changes_at_begin;
};

/* Moves the clock on. Call it first in each transaction. */
void age_clock_advance(struct age_clock *clock, struct db *db, struct store_time time);
/* Notes the clock in the file if that is due. Call it last in each transaction. */
void age_clock_save(const struct age_clock *clock, struct db *db);
