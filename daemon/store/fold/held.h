/* The rollups that the fold holds in memory until it writes them. Errors stick in store->db. */
#pragma once

#include "daemon/store/fold/id_map.h"
#include "daemon/store/format/rollup.h"
#include "daemon/store/write/internal.h"
#include "proto/util/hash.h"

/* What the stored rollup of one name on one device still lacks. */
struct held_rollup {
	struct rollup rollup;
	struct block_name name;
	int64_t device;
	/* The observer knows of this much. */
	struct kernel_totals observed;
};

struct held_minute_key {
	int64_t source;
	uint64_t start_ns;
};

struct held_minute {
	struct held_minute_key key;
	struct held_rollup **rollups;
	size_t count;
	size_t capacity;
	struct id_map index;
	UT_hash_handle hh;
};

/* All zeros is an empty one. */
struct held {
	struct held_minute *minutes;
	size_t rollup_count;
	uint64_t record_count;
	/* This is the highest id among their names. */
	int64_t last_name;
	/* The rollups' histograms and metrics take about this much memory. */
	size_t bytes;
};

/* Adds the records of the block that has this id. */
void held_add_block(struct held *held, struct store *store, int64_t source, int64_t id,
		    const struct block *block, struct extent extent);
/* Adds what is held to the stored minutes and hours, and leaves it empty. */
void held_write(struct held *held, struct store *store, int64_t *change);
void held_release(struct held *held);
/* Returns the minute's rollup, which is added if need be, or NULL if memory runs out. */
struct held_rollup *held_minute_find(struct held_minute *minute, struct block_name name,
				     int64_t device);
