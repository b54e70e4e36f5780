/*
 * Reads the store, on a connection that belongs to one thread. Between snapshot_begin and
 * snapshot_end the data does not change, and only then may it be read. A visitor returns 0 to go
 * on, 1 to stop, or a negative errno, and borrows its arguments. Once a call has failed the rest do
 * too, and snapshot_end says why. A file of an older version is read as it is.
 *
 * A connection has one copy of each statement. So a visitor must not call the function that is
 * visiting, unless that allows it.
 */
#pragma once

#include "daemon/store/format/rollup.h"
#include "daemon/store/format/window.h"
#include "daemon/store/sqlite/file.h"

/* As the id of a source or a name, this stands for all of them. */
#define SNAPSHOT_ANY 0

/* The clocks of a program and its daemon may differ by this much. A later record lies ahead. */
#define AHEAD_SLACK_NS UINT64_C(2000000000)

struct snapshot;

/*
 * Returns a snapshot that has not begun, or NULL if memory runs out. It borrows the file.
 * `abandoned`, which may be NULL, is called now and then; if it returns true, reading stops with
 * -ECANCELED.
 */
struct snapshot *snapshot_new(const struct store_file *file, bool (*abandoned)(void *context),
			      void *context);
void snapshot_free(struct snapshot *snapshot);

/* Starts a read transaction. Call snapshot_end also if this fails. */
int snapshot_begin(struct snapshot *snapshot);
/*
 * Ends the transaction. Returns `rc`, unless the snapshot itself has failed. -ESTALE means that the
 * file has changed, and that the caller should begin again.
 */
int snapshot_end(struct snapshot *snapshot, int rc, struct failure *failure);
/* Returns an error if it is time to give up. A long task that visits nothing calls this. */
int snapshot_check(struct snapshot *snapshot);
/* Returns whether the daemon has gone on to another file. Then snapshot_begin fails with -ESTALE.
 */
bool snapshot_is_outdated(const struct snapshot *snapshot);
/* Lets an outdated snapshot read the new file. The caller must forget all ids of the old one. */
void snapshot_renew(struct snapshot *snapshot);

struct sqlite3;
/*
 * Makes a snapshot that has begun, on the writer's connection or that of the SQL extension's host.
 * Call snapshot_give_back also after a failure.
 */
int snapshot_borrow(struct sqlite3 *connection, struct snapshot **out, struct failure *failure);
/* Returns `rc`, unless a borrowed snapshot has failed: then it copies and returns that failure. */
int snapshot_explain(const struct snapshot *snapshot, int rc, struct failure *failure);
/* Frees a borrowed snapshot, which may be NULL, and leaves the connection open. */
void snapshot_give_back(struct snapshot *snapshot);

struct store_facts {
	int64_t folded_block;
	/* Version 1 has deleted statistics from before this. read_expired.h has the rest. */
	uint64_t expired_until_ns;
	/* Blocks up to this one are in the busy rollups. It is never below folded_block. */
	int64_t busy_block;
};

struct store_facts snapshot_facts(const struct snapshot *snapshot);

/*
 * Returns the time by the store's own clock, by which ages and rates are measured. It needs a
 * daemon that writes the file on this machine.
 */
uint64_t snapshot_clock_ns(struct snapshot *snapshot);

/* Sets the status's times of the oldest record, minute and hour. */
int snapshot_reach(struct snapshot *snapshot, Kprof__DaemonStatus *status);

struct stored_source {
	int64_t id;
	Kprof__Source *identity;
	size_t device_count;
	Kprof__Device **devices;
	bool connected;
	bool finished;
	/* Its identity or a device could not be read, so it has only what is known without them. */
	bool damaged;
	uint64_t hello_ns;
	/* It was last heard of at this time. */
	uint64_t arrival_ns;
	uint64_t records;
	/* The first start and the last end are set only if there are records. */
	uint64_t first_ns;
	uint64_t end_ns;
	/* By the store's own clock, it was last heard of at this time, and had mark_records at
	 * mark_ns. */
	uint64_t clock_arrival_ns;
	uint64_t mark_ns;
	uint64_t mark_records;
};

/*
 * Reads a source. The caller releases *source, also after a failure. Returns -ENOENT, which does
 * not stick, if the source was cleared or is not in the focus.
 */
int snapshot_source(struct snapshot *snapshot, int64_t id, struct stored_source *source);
void stored_source_release(struct stored_source *source);
/*
 * Returns the time from which on the source cannot have true records: a record is sent after it has
 * ended, so none is later than the source was last heard of.
 */
uint64_t stored_source_horizon_ns(const struct stored_source *source);
/*
 * Returns the time from its hello or its first record until its end. A connected source has no end.
 */
struct window stored_source_life(const struct stored_source *source);
/*
 * Returns a device's facts, which borrow from the source. One that the source has not described has
 * only its ordinal.
 */
Kprof__Device stored_source_device(const struct stored_source *source, uint32_t ordinal);
/* Visits the ids of all sources, in rising order. */
int snapshot_each_source(struct snapshot *snapshot, int (*visit)(void *context, int64_t id),
			 void *context);
/*
 * Visits the sources that have ended without exiting cleanly. It may leave out those that were last
 * heard of before since_ns, and whose records had ended by then.
 */
int snapshot_each_unfinished_source(struct snapshot *snapshot, uint64_t since_ns,
				    int (*visit)(void *context, int64_t id), void *context);
/*
 * Reads a span, which reaches to the end of time while it is open. Returns -ENOENT, which does not
 * stick, if there is no such span.
 */
int snapshot_span(struct snapshot *snapshot, int64_t source, uint32_t number,
		  struct window *window);

/* A gap is a time in which a source traced nothing, or not everything. */
struct gap {
	int64_t source;
	Kprof__TracingState state;
	const char *reason;
	uint64_t from_ns;
	/* It is 0 if the state lasted as long as the source, or still lasts. */
	uint64_t to_ns;
};

/* Returns the gap's window, which is never empty. `life` is that of its source. */
struct window gap_window(const struct gap *gap, struct window life);

typedef int gap_visitor(void *context, const struct gap *gap);
/* Visits the gaps of all sources that touch the window, the latest first. */
int snapshot_each_gap(struct snapshot *snapshot, struct window window, gap_visitor *visit,
		      void *context);
/* Visits all gaps of one source, the latest first. */
int snapshot_each_gap_of(struct snapshot *snapshot, int64_t source, gap_visitor *visit,
			 void *context);
/* Visits the source's gap that has no end, if there is one. */
int snapshot_last_state(struct snapshot *snapshot, int64_t source, gap_visitor *visit,
			void *context);

struct stored_name {
	int64_t id;
	uint64_t hash;
	Kprof__Kind kind;
	const char *category;
	const char *name;
	/* This is the name as the viewer sent it, or NULL if that was not mangled. */
	const char *raw;
	/* These are the store's patterns, for kernel_class_find. */
	const char *class_patterns;
	/* For a name from the fleet, this is the class that its node gave it. Otherwise it is NULL.
	 */
	const char *class_name;
};

/* Shows only the mangled names that this user sent. By default those of any user are shown. */
void snapshot_view_names_as(struct snapshot *snapshot, uint32_t uid);

typedef int name_visitor(void *context, const struct stored_name *name);
/* Visits the name with this id, or all names for SNAPSHOT_ANY. */
int snapshot_each_name(struct snapshot *snapshot, int64_t id, name_visitor *visit, void *context);
/* Visits the names with this hash that the user has sent, or that anybody has if `uid` is NULL. */
int snapshot_names_with_hash(struct snapshot *snapshot, uint64_t hash, const uint32_t *uid,
			     name_visitor *visit, void *context);

/* The busy rollups of sources up to last_source may have been made with these, until until_ns. */
struct earlier_classes {
	/* NULL stands for the built-in classes of release 0.1.0. */
	const char *patterns;
	int64_t last_source;
	uint64_t until_ns;
};

/* Visits the classes that the store had before its present ones. */
int snapshot_each_earlier_classes(struct snapshot *snapshot,
				  int (*visit)(void *context,
					       const struct earlier_classes *classes),
				  void *context);

/* A period is a minute or an hour of one source. */
struct period {
	int64_t id;
	int64_t source;
	struct window window;
	/* Its folded records start in this window, which is empty if there are none. */
	struct window occupied;
	/* For an hour, blocks and minutes from before these times may have been deleted. */
	uint64_t blocks_gone_ns;
	uint64_t minutes_gone_ns;
	/* For an hour, this says that some of its rollups have been deleted. */
	bool expiring;
	/* At least this many records are missing from its rollups. */
	uint64_t damaged;
	uint64_t losses[LOSS_CAUSE_COUNT];
};

typedef int period_visitor(void *context, const struct period *period);
/* Visits the hours that touch the window. The source may be SNAPSHOT_ANY. */
int snapshot_each_hour(struct snapshot *snapshot, int64_t source, struct window window,
		       period_visitor *visit, void *context);
/* Visits one source's minutes that touch the window. An hour's visitor may call this. */
int snapshot_each_minute(struct snapshot *snapshot, int64_t source, struct window window,
			 period_visitor *visit, void *context);

struct rollup_row {
	int64_t name;
	uint64_t device;       /* may be VALUE_UNKNOWN */
	struct cursor encoded; /* for rollup_decode */
};

/* Visits a period's rollups of one kind. The name may be SNAPSHOT_ANY. */
int snapshot_each_rollup(struct snapshot *snapshot, const struct period *period, Kprof__Kind kind,
			 int64_t name, int (*visit)(void *context, const struct rollup_row *row),
			 void *context);

struct block_row {
	int64_t id;
	int64_t source;
	enum family family;
	uint64_t first_ns;
	uint64_t last_ns;
	/* Only snapshot_each_running_block sets this, and snapshot_each_block_of for the GPU. */
	uint64_t end_ns;
};

typedef int block_visitor(void *context, const struct block_row *row);
/* Visits the blocks that may have a start in the window, sorted by their first start. */
int snapshot_each_block(struct snapshot *snapshot, int64_t source, struct window window,
			block_visitor *visit, void *context);
/* Visits the blocks past the watermark that may have a start in the window, unsorted. */
int snapshot_each_new_block(struct snapshot *snapshot, struct window window, block_visitor *visit,
			    void *context);
/* Does what snapshot_each_new_block does, for the blocks that the busy rollups lack. */
int snapshot_each_new_busy_block(struct snapshot *snapshot, struct window window,
				 block_visitor *visit, void *context);
/* Visits a source's blocks of one family, sorted by their first start. */
int snapshot_each_block_of(struct snapshot *snapshot, int64_t source, enum family family,
			   block_visitor *visit, void *context);
/* Returns the latest start in any block, or 0. */
uint64_t snapshot_last_start_ns(struct snapshot *snapshot);
/*
 * Decodes a block. The caller releases *block, also after a failure. Returns -EBADMSG, which does
 * not stick, if the block is damaged.
 */
int snapshot_read_block(struct snapshot *snapshot, int64_t id, struct block *block);
/* Does what snapshot_read_block does, for some of the columns and parts that codec.h lists. */
int snapshot_read_parts(struct snapshot *snapshot, int64_t id, unsigned wanted,
			struct block *block);
/* Appends a block's bytes to `out`, for codec_decode. It fails as snapshot_read_block does. */
int snapshot_copy_block(struct snapshot *snapshot, int64_t id, struct buffer *out);
