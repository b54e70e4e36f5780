/*
 * What the fleet does not have yet. Nothing is copied for it: each source and each period has a
 * version, and remembers the one that the fleet confirmed. Only one thread may do the sending.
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

/* An item as it was read. The fleet having it settles what is no newer. */
struct outbox_receipt {
	enum outbox_item item;
	int64_t id;
	int64_t version;
	/* Periods only: the store's change number, and the records folded into the period. */
	int64_t change;
	uint64_t records;
	/* Periods only: its rollups that could not be sent, since they are damaged. */
	uint64_t unreadable;
};

/* These three need a transaction of the writer. */

/*
 * A bounded step of what must come before sending: folding, and marking what has to be sent again.
 * From the first call on, the store keeps note of what is cleared, and of what expires unsent.
 */
int outbox_prepare(struct store *store, bool *more);
/* The fleet may lack what was settled with a told_ns from since_ns on; if `lost`, it does. */
int outbox_send_again(struct store *store, uint64_t since_ns, bool lost);
/* The two times are those of this node's latest report. */
int outbox_settle(struct store *store, const struct outbox_receipt *receipts, size_t count,
		  uint64_t told_ns, uint64_t complete_ns);

/* The rest needs an open snapshot. */

struct outbox_facts {
	/* Stands for the store's id. */
	uint64_t node;
	int64_t change;
	int64_t last_period;
	/* The fleet has had a report this late. 0 if it has confirmed nothing. */
	uint64_t told_ns;
	/* It had caught up to here, or nothing that is to be sent came earlier. 0 if not known. */
	uint64_t complete_ns;
	/* At most this many records have expired before they could be sent. */
	uint64_t expired_records;
};

int outbox_read_facts(struct snapshot *snapshot, struct outbox_facts *facts);

/* What the fleet calls a source, even a cleared one. 0 if it is gone, or never was. */
uint64_t outbox_source_key(struct snapshot *snapshot, uint64_t node, int64_t source);
/* The id of the first unsent source above `after`, or 0. */
int64_t outbox_next_source(struct snapshot *snapshot, int64_t after);
int64_t outbox_source_version(struct snapshot *snapshot, int64_t source);
/* Their extents reach back past the hours that have expired here. */
int outbox_each_track(struct snapshot *snapshot, int64_t source,
		      int (*visit)(void *context, const struct busy_track *track), void *context);

struct unsent_period {
	struct outbox_receipt receipt;
	/* Of the rest, only the source, the window, `occupied`, `damaged` and the losses are set.
	 */
	struct period period;
	bool hourly;
	uint64_t arrival_ns;
	/* Rollups up to this change have been sent. */
	int64_t sent_change;
	/* Hours only: some of its minutes were deleted before they could be sent. */
	bool lacks_minutes;
};

/* The first one above `after` that is not of a cleared source. False if there is none. */
bool outbox_next_period(struct snapshot *snapshot, int64_t after, struct unsent_period *period);

struct rollup_key {
	int64_t kind;
	int64_t name;
	int64_t device;
};

#define ROLLUP_KEY_START ((struct rollup_key){.kind = -1})

struct unsent_rollup {
	struct rollup_key key;
	/* Its first change. One that is deleted and then begun again is another rollup. */
	int64_t born;
	int64_t change;
	struct cursor encoded;
};

typedef int unsent_visitor(void *context, const struct unsent_rollup *rollup);
/* In order of their keys. */
int outbox_each_rollup(struct snapshot *snapshot, const struct unsent_period *period,
		       struct rollup_key after, unsent_visitor *visit, void *context);
/* Of their keys only the device is set, and they have no `born`. */
int outbox_each_busy_rollup(struct snapshot *snapshot, const struct unsent_period *period,
			    unsent_visitor *visit, void *context);

/* A source that was cleared, or some records of one user that expired unsent. */
struct outbox_note {
	struct outbox_receipt receipt;
	/* The starts of the records. */
	struct window window;
	uint32_t uid;
	uint64_t source_key;
};

/* OUTBOX_CLEARED has a source_key. OUTBOX_EXPIRED has a uid, and its version is the records. */
int outbox_each_note(struct snapshot *snapshot, uint64_t node, enum outbox_item item,
		     int (*visit)(void *context, const struct outbox_note *note), void *context);
