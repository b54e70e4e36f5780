/* Covers a window with the longest spans that have summaries, and finds the hours between them. */
#include "daemon/store/read/read_summaries.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/store/read/reading.h"
#include "proto/util/array.h"

static void span_summaries_release(struct span_summaries *summaries)
{
	for (size_t i = 0; i < summaries->count; i++) {
		members_release(&summaries->items[i].head.members);
		buffer_release(&summaries->items[i].bytes);
	}
	free(summaries->items);
}

static int add_head(struct span_summaries *summaries, int64_t id, struct cursor encoded)
{
	if (ARRAY_RESERVE(summaries->items, summaries->capacity, summaries->count + 1) < 0)
		return -ENOMEM;
	struct stored_summary *summary = &summaries->items[summaries->count++];
	*summary = (struct stored_summary){.id = id};
	int rc = summary_head_decode(encoded, &summary->head);
	if (rc == 0 && memcmp(&summary->head.span, &summaries->span, sizeof(struct window)) != 0)
		return -EBADMSG;
	return rc;
}

static int offer_span(struct snapshot *snapshot, struct window span, span_taker *take,
		      void *context)
{
	struct db *db = snapshot_db(snapshot);
	struct span_summaries summaries = {.span = span};
	sqlite3_stmt *query = DB_QUERY(
		db, "SELECT id, users, head FROM summaries WHERE start_ns = ? AND until_ns = ?",
		DB_INT(span.from_ns), DB_INT(span.until_ns));
	uint64_t users = 1;
	int rc = 0;
	while (snapshot_row(snapshot, query, rc)) {
		users = db_unsigned(query, 1);
		rc = add_head(&summaries, sqlite3_column_int64(query, 0), db_blob(db, query, 2));
	}
	rc = snapshot_result(snapshot, rc);
	if (rc == 0 && summaries.count == users)
		rc = take(context, &summaries);
	span_summaries_release(&summaries);
	return rc == -EBADMSG ? 0 : rc;
}

/* Finds the first span of the window that comes after *span, and puts it there. */
static bool find_next_span(struct snapshot *snapshot, struct window window, struct window *span)
{
	sqlite3_stmt *query = DB_QUERY(
		snapshot_db(snapshot),
		snapshot_sql(
			snapshot, 3,
			"SELECT start_ns, until_ns FROM summaries WHERE start_ns >= ?1"
			" AND start_ns < ?3 AND until_ns > start_ns AND until_ns <= ?3"
			" AND (start_ns > ?1 OR until_ns < ?2) ORDER BY start_ns, until_ns DESC",
			SQL_NO_ROWS),
		DB_INT(span->from_ns), DB_INT(span->until_ns), DB_INT(window.until_ns));
	if (!snapshot_row(snapshot, query, 0))
		return false;
	*span = (struct window){db_unsigned(query, 0), db_unsigned(query, 1)};
	sqlite3_reset(query);
	return true;
}

int snapshot_offer_spans(struct snapshot *snapshot, struct window window, span_taker *take,
			 void *context)
{
	int rc = 0;
	for (struct window span = {window.from_ns, INT64_MAX};
	     rc >= 0 && find_next_span(snapshot, window, &span);) {
		bool in_focus = !window_is_empty(snapshot_cut_to_focus(snapshot, span));
		rc = in_focus ? offer_span(snapshot, span, take, context) : 1;
		if (rc > 0)
			span = (struct window){span.until_ns, INT64_MAX};
	}
	return snapshot_result(snapshot, rc);
}

int snapshot_read_entries(struct snapshot *snapshot, struct stored_summary *summary)
{
	struct db *db = snapshot_db(snapshot);
	sqlite3_stmt *query =
		DB_QUERY(db, "SELECT entries FROM summaries WHERE id = ?", DB_INT(summary->id));
	buffer_clear(&summary->bytes);
	while (db_row(db, query)) {
		struct cursor blob = db_blob(db, query, 0);
		buffer_append(&summary->bytes, blob.data, blob.remaining);
	}
	summary->entries =
		(struct cursor){.data = summary->bytes.data, .remaining = summary->bytes.length};
	return db_check(db, summary->bytes.failed ? -ENOMEM : 0)
		       ?: rollup_unseal(&summary->entries);
}

int taken_spans_add(struct taken_spans *taken, struct window span)
{
	int rc = ARRAY_RESERVE(taken->items, taken->capacity, taken->count + 1);
	if (rc == 0)
		taken->items[taken->count++] = span;
	return rc;
}

int snapshot_each_other_hour(struct snapshot *snapshot, struct window window,
			     const struct taken_spans *taken, period_visitor *visit, void *context)
{
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < taken->count; i++) {
		struct window before = {window.from_ns, taken->items[i].from_ns};
		if (!window_is_empty(before))
			rc = snapshot_each_hour(snapshot, SNAPSHOT_ANY, before, visit, context);
		window.from_ns = taken->items[i].until_ns;
	}
	return rc == 0 ? snapshot_each_hour(snapshot, SNAPSHOT_ANY, window, visit, context) : rc;
}
