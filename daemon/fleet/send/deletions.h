/* Tells the fleet of what the store no longer has: cleared sources, and records that expired. */
#pragma once

#include "daemon/fleet/send/page.h"

/*
 * This holds notes of one type from the outbox. Set `item` and `node`, and zero the rest. Only one
 * thread may use it.
 */
struct fleet_notes {
	/* It is OUTBOX_CLEARED or OUTBOX_EXPIRED. */
	enum outbox_item item;
	uint64_t node;
	struct receipts receipts;
	struct insert rows;
	/* These hold the keys of cleared sources as SQL, and when they had records. */
	struct buffer keys;
	struct window window;
};

/* Reads up to PAGE_MAX_RECEIPTS notes from the outbox. The snapshot must be open. */
int fleet_notes_read(struct fleet_notes *notes, struct snapshot *snapshot);
/*
 * Inserts the notes, and overwrites the rows of cleared sources with empty ones. `failure` must be
 * the one which clickhouse_new was given.
 */
int fleet_notes_send(struct fleet_notes *notes, struct clickhouse *server, struct failure *failure);
/* Frees the rows and the keys. The receipts stay valid. */
void fleet_notes_release(struct fleet_notes *notes);
