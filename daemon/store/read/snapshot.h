/*
 * Reading the store, on a connection of one's own. For one thread.
 *
 * Between snapshot_begin and snapshot_end the store stands still. A visitor returns 0 to go on, 1
 * to stop, or a negative errno, and borrows what it is shown. Once a call has failed the rest do
 * too, and snapshot_end says why.
 */
#pragma once

#include "daemon/store/format/rollup.h"
#include "daemon/store/format/window.h"
#include "daemon/store/sqlite/file.h"

/* For a source or a name: any of them. */
#define SNAPSHOT_ANY 0

struct snapshot;

/* `abandoned` is asked now and then; if it says yes, reading stops with -ECANCELED. */
struct snapshot *snapshot_new(const struct store_file *file, bool (*abandoned)(void *context),
			      void *context);
void snapshot_free(struct snapshot *snapshot);

/* Call snapshot_end also if this fails. */
int snapshot_begin(struct snapshot *snapshot);
/* Returns `rc`, or what went wrong underneath. -ESTALE: the file changed, so begin again. */
int snapshot_end(struct snapshot *snapshot, int rc, struct failure *failure);
/* For a long task that visits nothing: fails if it is time to give up. */
int snapshot_check(struct snapshot *snapshot);

/*
 * In place of all the above, for the SQL extension: a snapshot that has begun, on another's
 * connection. Give it back also after a failure. snapshot_explain is as snapshot_end, and ends
 * nothing.
 */
struct sqlite3;
int snapshot_borrow(struct sqlite3 *connection, struct snapshot **out, struct failure *failure);
int snapshot_explain(const struct snapshot *snapshot, int rc, struct failure *failure);
void snapshot_give_back(struct snapshot *snapshot);

struct store_facts {
	int64_t folded_block;
	/* Statistics from before this have been deleted. */
	uint64_t expired_until_ns;
};

struct store_facts snapshot_facts(const struct snapshot *snapshot);

/* How far back each resolution reaches. Sets those three fields. */
int snapshot_reach(struct snapshot *snapshot, Kprof__DaemonStatus *status);

struct stored_source {
	int64_t id;
	Kprof__Source *identity;
	size_t device_count;
	Kprof__Device **devices;
	bool connected;
	bool finished;
	uint64_t hello_ns;
	/* When it was last heard of. */
	uint64_t arrival_ns;
	uint64_t records;
	/* Known if there are records. */
	uint64_t first_ns;
	uint64_t end_ns;
	/* It had mark_records at mark_ns, a few seconds before its last batch. */
	uint64_t mark_ns;
	uint64_t mark_records;
};

/* The caller releases *source, also after a failure. -ENOENT, which spoils nothing: cleared. */
int snapshot_source(struct snapshot *snapshot, int64_t id, struct stored_source *source);
void stored_source_release(struct stored_source *source);
/* From its hello or its first record, until its end. One that is connected has no end. */
struct window stored_source_life(const struct stored_source *source);
/* Borrows from the source. One that it has not described has no UUID, and goes by its ordinal. */
Kprof__Device stored_source_device(const struct stored_source *source, uint32_t ordinal);
/* The ids above `after`, in order. */
int snapshot_each_source(struct snapshot *snapshot, int64_t after, bool only_unfinished,
			 int (*visit)(void *context, int64_t id), void *context);
/* -ENOENT, which spoils nothing: no such span. One that is open reaches to the end of time. */
int snapshot_span(struct snapshot *snapshot, int64_t source, uint32_t number,
		  struct window *window);

/* A time in which a source was not simply tracing. */
struct gap {
	int64_t source;
	Kprof__TracingState state;
	const char *reason;
	uint64_t from_ns;
	/* 0 if the state lasted as long as the source, or still does. */
	uint64_t to_ns;
};

/* `life` is its source's. */
struct window gap_window(const struct gap *gap, struct window life);

typedef int gap_visitor(void *context, const struct gap *gap);
int snapshot_each_gap(struct snapshot *snapshot, struct window window, gap_visitor *visit,
		      void *context);
/* All that one source has, the latest first. */
int snapshot_each_gap_of(struct snapshot *snapshot, int64_t source, gap_visitor *visit,
			 void *context);
/* Visits at most one. */
int snapshot_last_state(struct snapshot *snapshot, int64_t source, gap_visitor *visit,
			void *context);

struct stored_name {
	int64_t id;
	uint64_t hash;
	Kprof__Kind kind;
	const char *category;
	const char *name;
	/* As the viewer sent it, if that was mangled. */
	const char *raw;
};

/* Without this, the viewer is all users at once. */
void snapshot_view_names_as(struct snapshot *snapshot, uint32_t uid);

typedef int name_visitor(void *context, const struct stored_name *name);
int snapshot_each_name(struct snapshot *snapshot, int64_t id, name_visitor *visit, void *context);
/* Those with this hash that the user (NULL: anybody) has sent. */
int snapshot_names_with_hash(struct snapshot *snapshot, uint64_t hash, const uint32_t *uid,
			     name_visitor *visit, void *context);

/* A minute or an hour of one source. */
struct period {
	int64_t id;
	int64_t source;
	struct window window;
	/* The starts of its folded records; empty if there are none. */
	struct window occupied;
	/* Hours only: blocks, and minutes, from before these times may have been deleted. */
	uint64_t blocks_gone_ns;
	uint64_t minutes_gone_ns;
	/* Hours only: some of its rollups have been deleted. */
	bool expiring;
	/* At least this many records are missing from its rollups. */
	uint64_t damaged;
	uint64_t losses[LOSS_CAUSE_COUNT];
};

typedef int period_visitor(void *context, const struct period *period);
/* The periods that touch the window. Minutes need a source, and may be walked within an hour. */
int snapshot_each_hour(struct snapshot *snapshot, int64_t source, struct window window,
		       period_visitor *visit, void *context);
int snapshot_each_minute(struct snapshot *snapshot, int64_t source, struct window window,
			 period_visitor *visit, void *context);

struct rollup_row {
	int64_t name;
	uint64_t device;       /* may be VALUE_UNKNOWN */
	struct cursor encoded; /* for rollup_decode */
};

int snapshot_each_rollup(struct snapshot *snapshot, const struct period *period, Kprof__Kind kind,
			 int64_t name, int (*visit)(void *context, const struct rollup_row *row),
			 void *context);

struct block_row {
	int64_t id;
	int64_t source;
	enum family family;
	uint64_t first_ns;
	uint64_t last_ns;
	/* Known only to snapshot_each_block_of. */
	uint64_t end_ns;
};

typedef int block_visitor(void *context, const struct block_row *row);
/* The blocks that may have a start in the window, in order of their first one. */
int snapshot_each_block(struct snapshot *snapshot, int64_t source, struct window window,
			block_visitor *visit, void *context);
/* The same for those past the watermark, in any order. */
int snapshot_each_new_block(struct snapshot *snapshot, struct window window, block_visitor *visit,
			    void *context);
/* All that a source has of one family, in order of their first start. */
int snapshot_each_block_of(struct snapshot *snapshot, int64_t source, enum family family,
			   block_visitor *visit, void *context);
/* The latest start in any block, or 0. */
uint64_t snapshot_last_start_ns(struct snapshot *snapshot);
/* The caller releases *block, also after a failure. -EBADMSG, which spoils nothing: damaged. */
int snapshot_read_block(struct snapshot *snapshot, int64_t id, struct block *block);
