/* Tells the fleet of what the store no longer has: cleared sources, and records that expired. */
#pragma once

#include "daemon/fleet/send/page.h"

/* Start as {.item, .node}. For one thread. */
struct fleet_notes {
	/* OUTBOX_CLEARED or OUTBOX_EXPIRED. */
	enum outbox_item item;
	uint64_t node;
	struct receipts receipts;
	struct insert rows;
	/* Of cleared sources: their keys as SQL, and when they had records. */
	struct buffer keys;
	struct window window;
};

/* Reads up to PAGE_MAX_RECEIPTS notes from the outbox. The snapshot must be open. */
int fleet_notes_read(struct fleet_notes *notes, struct snapshot *snapshot);
/* Inserts the notes, and overwrites the rows of cleared sources with empty ones. */
int fleet_notes_send(struct fleet_notes *notes, struct clickhouse *server);
/* Frees the rows and the keys. The receipts stay valid. */
void fleet_notes_release(struct fleet_notes *notes);
