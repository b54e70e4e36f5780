/* Copies the rows that can still be read from a damaged store into a new one. */
#pragma once

#include "daemon/store/sqlite/db.h"

/* A disk that has no room for everything may have room for less. */
enum salvage_extent {
	SALVAGE_ALL,
	SALVAGE_STATISTICS, /* all but the blocks that are in the rollups already */
	SALVAGE_SOURCES,    /* no blocks and no statistics */
};

struct salvage {
	struct db *from;
	/* This is an empty file. */
	struct db *to;
	enum salvage_extent extent;
	/* It is called every few seconds. */
	void (*still_working)(void);

	/* These are set if rows were left behind: any, or those of that table. */
	bool lost_any;
	bool lost_sources;
	bool lost_names;
	bool lost_meta;
	uint64_t noted_ns;
};

/*
 * Makes `to` a store of today's version, with the rows of every table and their ids. Damage is no
 * error. Returns the sticky error of `to`, which also gets any other error of `from`.
 */
int salvage_copy(struct salvage *salvage);
