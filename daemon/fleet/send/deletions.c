/* Sends the outbox's notes on cleared sources and on records that expired unsent. */
#include "daemon/fleet/send/deletions.h"

#include <errno.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/fleet/schema/erasure.h"
#include "daemon/fleet/schema/job_copy.h"
#include "proto/util/clock.h"

static int take_note(void *context, const struct outbox_note *note)
{
	struct fleet_notes *notes = context;
	struct insert *rows = &notes->rows;
	insert_number(rows, "node", notes->node);
	if (notes->item == OUTBOX_CLEARED) {
		uint64_t key = note->source_key;
		insert_number(rows, "source", key);
		sql_add(&notes->keys, "%s%lu", notes->keys.length ? ", " : "", key);
		notes->window = window_hull(notes->window, note->window);
	} else {
		insert_text(rows, "cause", "unsent");
		insert_number(rows, "id", (uint64_t)note->receipt.id);
		insert_number(rows, "uid", note->uid);
		insert_number(rows, "from_ns", note->window.from_ns);
		insert_number(rows, "until_ns", note->window.until_ns);
		insert_number(rows, "records", (uint64_t)note->receipt.version);
	}
	insert_end_row(rows);
	notes->receipts.items[notes->receipts.count++] = note->receipt;
	return notes->receipts.count == PAGE_MAX_RECEIPTS;
}

int fleet_notes_read(struct fleet_notes *notes, struct snapshot *snapshot)
{
	notes->receipts.count = 0;
	notes->window = WINDOW_NONE;
	int rc = outbox_each_note(snapshot, notes->node, notes->item, take_note, notes);
	return rc == 0 && notes->keys.failed ? -ENOMEM : rc;
}

static int erase_from(const struct fleet_notes *notes, struct clickhouse *server,
		      const struct declared_table *table)
{
	struct buffer sql = {0};
	erasure_begin(&sql, "kprof", table);
	sql_add(&sql, "source IN (%.*s)", (int)notes->keys.length, (const char *)notes->keys.data);
	/* A period may hold only losses, and so lie outside the time of the records. */
	if (table->partitioning == PARTITIONED_BY_PERIOD && strcmp(table->name, "periods") != 0)
		sql_add(&sql, " AND start_ns >= %lu AND start_ns < %lu",
			notes->window.from_ns - notes->window.from_ns % HOUR_NS,
			notes->window.until_ns);
	return erasure_execute(server, &sql);
}

static int erase(const struct fleet_notes *notes, struct clickhouse *server,
		 struct failure *failure)
{
	int rc = 0;
	struct declared_table table = declared_tables(false);
	while (rc == 0 && declared_next_table(&table)) {
		if (declared_has_column(&table, "source") &&
		    declared_has_column(&table, "version") &&
		    clickhouse_has(server, "kprof", table.name))
			rc = erase_from(notes, server, &table);
		/* The roles of release 0.1.0 do not know the copy. Its cleared rows are hidden. */
		if (rc == -EPERM && strcmp(table.name, JOB_COPY_TABLE) == 0) {
			log_error("what was cleared stays in kprof." JOB_COPY_TABLE
				  " until 'kprofctl fleet expire', since this node may not write"
				  " there: run the new roles.sql");
			*failure = (struct failure){0};
			rc = 0;
		}
	}
	return rc;
}

int fleet_notes_send(struct fleet_notes *notes, struct clickhouse *server, struct failure *failure)
{
	if (notes->item != OUTBOX_CLEARED)
		return clickhouse_insert(server, "kprof.holes", &notes->rows);
	int rc = clickhouse_insert(server, "kprof.cleared", &notes->rows);
	return rc == 0 && notes->receipts.count ? erase(notes, server, failure) : rc;
}

void fleet_notes_release(struct fleet_notes *notes)
{
	insert_release(&notes->rows);
	buffer_release(&notes->keys);
}
