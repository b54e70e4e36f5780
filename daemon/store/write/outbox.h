/*
 * What the fleet has yet to get; outbox.c explains how that is tracked. Only one thread may do the
 * sending.
 */
#pragma once

#include "daemon/store/read/read_busy.h"
#include "daemon/store/write/store.h"

enum outbox_item {
	OUTBOX_SOURCE,
	OUTBOX_PERIOD,
	OUTBOX_CLEARED,
	OUTBOX_EXPIRED,
};

/* A receipt names an item in the version that was read for sending. */
struct outbox_receipt {
	enum outbox_item item;
	int64_t id;
	int64_t version;
	/* For a period, these are the store's change number and the records folded into it. */
	int64_t change;
	uint64_t records;
	/* For a period, this many rollups could not be sent, since they are damaged. */
	uint64_t unreadable;
};

/* The functions that take a store run on the writer thread, inside a transaction. */

/*
 * Does a bounded step of what must come before sending: folding, and marking what has to be sent
 * again. Sets *more if work is left. From the first call on, the store notes what is cleared and
 * what expires unsent.
 */
int outbox_prepare(struct store *store, bool *more);
/*
 * Has everything sent again that was settled with a told_ns of since_ns or later. `lost` says that
 * the fleet certainly lacks it.
 */
int outbox_send_again(struct store *store, uint64_t since_ns, bool lost);
/* Notes that the fleet has confirmed the items. The times are those that this node last sent it. */
int outbox_settle(struct store *store, const struct outbox_receipt *receipts, size_t count,
		  uint64_t told_ns, uint64_t complete_ns);

/* The functions that take a snapshot need one that has begun. */

struct outbox_facts {
	/* This hash of the store's id identifies the node in the fleet. */
	uint64_t node;
	int64_t change;
	int64_t last_period;
	/* The fleet has heard from this node at this time. It is 0 if it has confirmed nothing. */
	uint64_t told_ns;
	/* The fleet lacks nothing that arrived before this time. It is 0 if that is not known. */
	uint64_t complete_ns;
	/* At most this many records have expired before they could be sent. */
	uint64_t expired_records;
};

int outbox_read_facts(struct snapshot *snapshot, struct outbox_facts *facts);

/* Returns the fleet's key of a source, even a cleared one, or 0 if there is no such source. */
uint64_t outbox_source_key(struct snapshot *snapshot, uint64_t node, int64_t source);
/* Returns the id of the first unsent source above `after`, or 0. */
int64_t outbox_next_source(struct snapshot *snapshot, int64_t after);
int64_t outbox_source_version(struct snapshot *snapshot, int64_t source);
/* Visits a source's tracks, whose extents include the hours that have expired here. */
int outbox_each_track(struct snapshot *snapshot, int64_t source,
		      int (*visit)(void *context, const struct busy_track *track), void *context);

struct unsent_period {
	struct outbox_receipt receipt;
	/* Only its source, window, `occupied`, `damaged` and losses are set. */
	struct period period;
	bool hourly;
	/* It was last added to this long ago. */
	uint64_t age_ns;
	/* Rollups up to this change have been sent. */
	int64_t sent_change;
	/* For an hour, this says that some of its minutes were deleted before they were sent. */
	bool lacks_minutes;
};

/* Reads the first unsent period above `after` whose source is not cleared, if there is one. */
bool outbox_next_period(struct snapshot *snapshot, int64_t after, struct unsent_period *period);

struct rollup_key {
	int64_t kind;
	int64_t name;
	int64_t device;
};

#define ROLLUP_KEY_START ((struct rollup_key){.kind = -1})

struct unsent_rollup {
	struct rollup_key key;
	/* This is its first change. A rollup that is deleted and begun again has a new one. */
	int64_t born;
	int64_t change;
	struct cursor encoded;
};

typedef int unsent_visitor(void *context, const struct unsent_rollup *rollup);
/* Visits the period's unsent rollups whose keys are above `after`, sorted by key. */
int outbox_each_rollup(struct snapshot *snapshot, const struct unsent_period *period,
		       struct rollup_key after, unsent_visitor *visit, void *context);
/* Visits the period's unsent busy rollups. Their keys have only a device, and `born` is 0. */
int outbox_each_busy_rollup(struct snapshot *snapshot, const struct unsent_period *period,
			    unsent_visitor *visit, void *context);

/* A note tells of a cleared source, or of some records of one user that expired unsent. */
struct outbox_note {
	struct outbox_receipt receipt;
	/* The records started in this window. */
	struct window window;
	uint32_t uid;
	uint64_t source_key;
};

/*
 * Visits the notes of one sort. An OUTBOX_CLEARED note has a source_key. An OUTBOX_EXPIRED note has
 * a uid, and its receipt's version is the number of records.
 */
int outbox_each_note(struct snapshot *snapshot, uint64_t node, enum outbox_item item,
		     int (*visit)(void *context, const struct outbox_note *note), void *context);
