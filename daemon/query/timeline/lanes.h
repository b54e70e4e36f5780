/*
 * The lanes of a timeline. The window is cut into columns. A record that is at least as long as a
 * column is a slice of its own, and the shorter ones that start in one column are joined into one.
 * So the size of the answer follows from the columns, however many records there are.
 */
#pragma once

#include "daemon/query/idle/tally.h"

/* The lanes of one GPU or thread are sent in this order. */
enum lane_type {
	LANE_STEPS,
	LANE_STREAM,
	LANE_IDLE,
	LANE_RANGES,
	LANE_CALLS,
};

/* A field that the lane does not have is VALUE_UNKNOWN. There is no padding, so keys compare as
 * bytes. */
struct lane_key {
	/* This is the place of the source among those that are shown. */
	uint64_t process;
	uint64_t device;
	uint64_t thread;
	/* This holds an enum lane_type. */
	uint64_t type;
	uint64_t stream;
	uint64_t depth;
	/* It is 1 if the slices are whole blocks that were not read. */
	uint64_t unread;
};

/* A slice has a name, or else it is idle time. */
struct slice_label_key {
	const struct known_name *name;
	struct tally_key idle;
};

struct slice {
	struct window window;
	uint64_t count;
	uint64_t busy_ns;
	/* The label is that of its longest record. */
	uint64_t longest_ns;
	uint64_t label;
};

struct lane {
	struct lane_key key;
	struct known_source *source;
	const struct known_device *device;
	/* The first slices are those of the columns, and have a count of 0 while they are empty. */
	struct slice *slices;
	size_t slice_count;
	size_t slice_capacity;
	UT_hash_handle hh;
};

/* Initialise this with its first four fields. The window must not be empty. */
struct lanes {
	struct answer *answer;
	struct window window;
	size_t columns;
	/* This is rounded up, so the columns cover the window. */
	uint64_t column_ns;
	struct lane *table;
	struct slice_label *labels;
};

/* Finds or adds a lane. Sets *out to NULL if there are too many. Returns 0 or a negative errno. */
int lanes_find(struct lanes *lanes, const struct lane_key *key, struct known_source *source,
	       struct lane **out);
/* Sets *label to the number of a label. The snapshot must be open. Returns 0 or a negative errno.
 */
int lanes_find_label(struct lanes *lanes, struct slice_label_key key, uint64_t *label);
/* Adds `count` records that together run for `record`. Returns 0 or a negative errno. */
int lanes_add(struct lanes *lanes, struct lane *lane, struct window record, uint64_t count,
	      uint64_t label);
/* Sends the labels and then the lanes. The snapshot must be closed. */
int lanes_send(struct lanes *lanes);
void lanes_release(struct lanes *lanes);
