/*
 * Makes the summaries. A span is 8, 64, 512 or 4,096 hours, counted from the epoch, so each has
 * eight of the next shorter ones in it:
 *
 *     512 h   |-------------------------------|                        now
 *      64 h   |---|---|---|---|---|---|---|---|---|---|                 |
 *       8 h   |||||||||||||||||||||||||||||||||||||||||||||||||||||||   |
 *
 * Summaries are only derived from hours, and are never updated. Whatever changes an hour puts
 * its shortest span into stale_spans, and deletes the summaries of all spans that hold it. Triggers
 * do both in the same transaction, so a summary that exists is up to date, and a query that finds
 * none reads shorter spans or the hours. A stale span then goes through these states:
 *
 *     changed ---> seen ---> quiet for a second, ---> summarized or given up, and
 *        ^          |        with no stale span       the next longer span is stale
 *        |          |        in it: a draft
 *        +----------+-----------+ an hour changes
 *
 * A span that has not ended is left stale while any program is connected. A draft is only in
 * memory, and is dropped if the span's seen_ns is no longer the same.
 *
 * One changed hour has four spans made again, with all the names that the node has seen in them. A
 * series of short jobs, or their expiry, would cause that every few seconds. So work has to be paid
 * for with time, and no new round of it begins while too much is unpaid.
 */
#include <errno.h>
#include <sys/param.h>

#include "daemon/store/read/reading.h"
#include "daemon/store/summaries/draft.h"
#include "daemon/store/write/internal.h"
#include "proto/util/clock.h"

/* The triggers of schema.sql have the first number too. */
#define SHORTEST_SPAN_NS (8 * HOUR_NS)
#define SPANS_PER_SPAN 8
#define LONGEST_SPAN_NS (4096 * HOUR_NS)
/* By then the last records of a span have been folded, and its last steps found. */
#define SETTLED_NS (5 * MINUTE_NS)
#define QUIET_NS SECOND_NS
/* This bounds how long batches wait. It is counted in rollups, and a span costs the second number.
 */
#define COST_PER_TRANSACTION 65536
#define COST_OF_SPAN 64
/* A rollup takes about a microsecond, so this holds repeated work to about 0.2% of a core. */
#define PAUSE_PER_COST_NS (MILLISECOND_NS / 2)
/* This much may be unpaid. It is also the longest that a round waits. */
#define MAX_UNPAID_NS (10 * MINUTE_NS)
/* One span may take this part of the WAL's budget. */
#define WAL_SHARE_DIVISOR 8

#define HAS_NO_STALE_PART                                                                \
	" AND NOT EXISTS (SELECT 1 FROM stale_spans AS p WHERE p.start_ns >= s.start_ns" \
	" AND p.start_ns < s.until_ns AND p.until_ns - p.start_ns < s.until_ns - s.start_ns)"

struct summarizing {
	struct store *store;
	struct draft *draft;
	/* This reads through the store's connection. It is NULL until there is work. */
	struct snapshot *snapshot;
	/* A span may be summarized if it has ended by the first time, and was seen by the second.
	 */
	uint64_t ended_ns;
	uint64_t seen_ns;
	uint64_t cost;
};

static bool is_still_valid(struct db *db, const struct draft *draft)
{
	return DB_VALUE(db,
			"SELECT 1 FROM stale_spans AS s WHERE start_ns = ? AND until_ns = ?"
			" AND seen_ns = ?" HAS_NO_STALE_PART,
			DB_INT(draft->span.from_ns), DB_INT(draft->span.until_ns),
			DB_INT(draft->seen_ns));
}

static bool choose_span(struct summarizing *work)
{
	struct db *db = &work->store->db;
	sqlite3_stmt *query = DB_QUERY(
		db,
		"SELECT start_ns, until_ns, seen_ns FROM stale_spans AS s WHERE start_ns < ?1"
		" AND until_ns <= ?1 AND (seen_ns <= ?2 OR until_ns - start_ns > ?3)" HAS_NO_STALE_PART
		" ORDER BY start_ns",
		DB_INT(work->ended_ns), DB_INT(work->seen_ns), DB_INT(SHORTEST_SPAN_NS));
	if (!db_row(db, query))
		return false;
	work->draft->span = (struct window){db_unsigned(query, 0), db_unsigned(query, 1)};
	work->draft->seen_ns = sqlite3_column_int64(query, 2);
	sqlite3_reset(query);
	return true;
}

/* A span has the summaries of all its users or of none, so the size is checked first. */
static int store_draft(struct store *store, const struct draft *draft)
{
	size_t users = HASH_COUNT(draft->users);
	struct {
		struct buffer head;
		struct buffer entries;
	} *blobs = calloc(users + 1, sizeof(*blobs)), *each = blobs;
	if (!blobs)
		return -ENOMEM;
	int rc = 0;
	uint64_t bytes = 0;
	const struct draft_user *user;
	for (user = draft->users; rc == 0 && user; user = user->hh.next, each++) {
		rc = summary_head_encode(&user->head, &each->head)
			     ?: draft_encode_entries(user, &each->entries);
		bytes += each->head.length + each->entries.length;
	}
	if (rc == 0 && bytes > wal_budget_bytes(store) / WAL_SHARE_DIVISOR)
		rc = -ENODATA;
	for (user = draft->users, each = blobs; user; user = user->hh.next, each++) {
		if (rc == 0)
			DB_RUN(&store->db,
			       "INSERT INTO summaries (start_ns, until_ns, uid, users, head, entries)"
			       " VALUES (?, ?, ?, ?, ?, ?)",
			       DB_INT(draft->span.from_ns), DB_INT(draft->span.until_ns),
			       DB_INT(user->head.uid), DB_INT(users),
			       DB_BLOB(each->head.data, each->head.length),
			       DB_BLOB(each->entries.data, each->entries.length));
		buffer_release(&each->head);
		buffer_release(&each->entries);
	}
	free(blobs);
	return rc;
}

static void pass_on_to_longer_span(struct store *store, struct window span)
{
	DB_RUN(&store->db, "DELETE FROM stale_spans WHERE start_ns = ? AND until_ns = ?",
	       DB_INT(span.from_ns), DB_INT(span.until_ns));
	uint64_t length_ns = window_length_ns(span);
	if (length_ns < SHORTEST_SPAN_NS || length_ns >= LONGEST_SPAN_NS)
		return;
	length_ns *= SPANS_PER_SPAN;
	DB_RUN(&store->db,
	       "INSERT INTO stale_spans VALUES (?1, ?1 + ?2, ?3) ON CONFLICT DO UPDATE SET seen_ns = ?3",
	       DB_INT(span.from_ns - span.from_ns % length_ns), DB_INT(length_ns),
	       DB_INT(store->clock.now_ns));
}

/* Begins a draft, adds to it or ends it. Returns whether there was anything to do. */
static bool advance(struct summarizing *work)
{
	struct store *store = work->store;
	struct draft *draft = work->draft;
	bool begins = draft->input_count == 0;
	if (begins && !choose_span(work))
		return false;
	if (!work->snapshot &&
	    snapshot_borrow(store->db.handle, &work->snapshot, &store->db.failure) < 0)
		return false;

	uint64_t cost_before = draft->input_cost;
	int rc =
		begins ? draft_begin(draft, work->snapshot) : draft_add_next(draft, work->snapshot);
	work->cost += begins ? COST_OF_SPAN + draft->input_count : draft->input_cost - cost_before;
	if (rc == 0 && draft->next < draft->input_count)
		return true;
	for (const struct draft_user *user = draft->users; user; user = user->hh.next)
		work->cost += user->head.members.count;
	if (rc == 0)
		rc = draft_finish(draft) ?: store_draft(store, draft);
	db_check(&store->db,
		 snapshot_explain(work->snapshot, rc == -ENODATA ? 0 : rc, &store->db.failure));
	pass_on_to_longer_span(store, draft->span);
	draft_release(draft);
	return !store->db.failure.code;
}

/*
 * Has the triggers watch all hours up to the end of the longest span that holds the present, and
 * notes those that they had not watched. Returns that end.
 */
static uint64_t watch_hours(struct db *db, uint64_t now_ns)
{
	uint64_t from_ns = (uint64_t)DB_VALUE(db, "SELECT watched_until_ns FROM meta");
	uint64_t until_ns = now_ns - now_ns % LONGEST_SPAN_NS + LONGEST_SPAN_NS;
	if (until_ns <= from_ns)
		return until_ns;
	DB_RUN(db, "UPDATE meta SET watched_until_ns = ?", DB_INT(until_ns));
	DB_RUN(db,
	       "INSERT INTO changed_hours SELECT DISTINCT start_ns FROM periods"
	       " INDEXED BY hours_by_start WHERE hourly = 1 AND start_ns >= ? AND start_ns < ?",
	       DB_INT(from_ns), DB_INT(until_ns));
	return until_ns;
}

static bool summarize(struct summarizing *work, bool at_once)
{
	struct store *store = work->store;
	struct db *db = &store->db;
	work->seen_ns = at_once ? INT64_MAX : store->clock.now_ns - QUIET_NS;
	work->ended_ns = watch_hours(db, store->now_ns);
	/* A running program would soon change the spans of the present again. */
	if (!at_once && DB_VALUE(db, SELECT_CONNECTED))
		work->ended_ns = store->now_ns - MIN(store->now_ns, SETTLED_NS);
	DB_RUN(db,
	       "UPDATE stale_spans SET seen_ns = ?2 WHERE start_ns < ?1 AND until_ns <= ?1"
	       " AND seen_ns IS NULL",
	       DB_INT(work->ended_ns), DB_INT(store->clock.now_ns));
	if (work->draft->input_count && !is_still_valid(db, work->draft))
		draft_release(work->draft);
	bool more = true;
	while (more && work->cost < COST_PER_TRANSACTION && !store_is_full(store))
		more = advance(work);
	snapshot_give_back(work->snapshot);
	return more;
}

int store_summarize(struct store *store, struct store_time time, bool at_once)
{
	uint64_t paid_ns = MAX(store->summaries_paid_ns, time.steady_ns);
	if (!at_once && !store->summarizing && paid_ns > time.steady_ns + MAX_UNPAID_NS)
		return 0;
	int rc = store_begin(store, time);
	if (rc < 0)
		return rc;
	if (!store->draft && !(store->draft = calloc(1, sizeof(*store->draft))))
		db_check(&store->db, -ENOMEM);
	struct summarizing work = {.store = store, .draft = store->draft};
	bool more = store->draft && summarize(&work, at_once);
	rc = store_commit(store);
	store->summarizing = rc == 0 && more;
	store->summaries_paid_ns =
		MIN(paid_ns + work.cost * PAUSE_PER_COST_NS, time.steady_ns + 2 * MAX_UNPAID_NS);
	return rc < 0 ? rc : more;
}

void summaries_drop_draft(struct store *store)
{
	if (store->draft)
		draft_release(store->draft);
	free(store->draft);
	store->draft = NULL;
}
