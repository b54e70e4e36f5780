/*
 * Turns a bounded part of the outbox into rows of the fleet's tables. Only one thread may use a
 * page.
 */
#pragma once

#include "daemon/fleet/client/clickhouse.h"
#include "daemon/store/write/outbox.h"

/* The tables are sent in this order, so that no row refers to one that the fleet lacks. */
enum fleet_page_table {
	PAGE_SOURCES,
	PAGE_NAMES,
	PAGE_PERIODS,
	PAGE_ROLLUPS,
	PAGE_BUSY,
	PAGE_TABLE_COUNT
};

/* This also bounds the store's transaction that marks a page as sent. */
#define PAGE_MAX_RECEIPTS 256

struct receipts {
	size_t count;
	struct outbox_receipt items[PAGE_MAX_RECEIPTS];
};

/* How far one walk through the outbox has come. */
struct fleet_page_walk {
	int64_t after_source;
	int64_t after_period;
	/* Periods that are newer than the walk are left to the next one, so that it ends. */
	int64_t last_period;
	/* The fleet counts the ages of periods back from this time. */
	uint64_t now_ns;
	/* A period that did not fit the last page, and how far it did. Its id is 0 if none. */
	struct unsent_period open;
	struct rollup_key after_rollup;
	bool ended;
};

/* A zeroed page is empty. */
struct fleet_page {
	struct insert rows[PAGE_TABLE_COUNT];
	struct receipts receipts;
	/* The names that this page or earlier ones had. */
	struct fleet_page_name *names;
};

/* Fills an empty page from the outbox, and moves the walk on. The snapshot must be open. */
int fleet_page_fill(struct fleet_page *page, struct snapshot *snapshot,
		    struct fleet_page_walk *walk);
/* Inserts the page's rows. On success the page keeps only its receipts and its names. */
int fleet_page_send(struct fleet_page *page, struct clickhouse *server);
/* Empties the page. Call it after any failure, since the fleet may then lack the names. */
void fleet_page_release(struct fleet_page *page);
