/* Checks a client's batch and turns it into what the store takes. */
#pragma once

#include "daemon/ingest/dictionary.h"

/*
 * Fills *batch, except for its records. It borrows the message. The message's texts are made valid
 * UTF-8. The caller releases *batch, even after a failure. Returns 0, -ENOMEM, -EBADMSG for a
 * malformed batch, or -E2BIG for one over a limit.
 */
int decode_batch(const struct dictionary *dictionary, Kprof__Batch *message, struct batch *batch,
		 struct failure *failure);
/*
 * Fills in the batch's records and extent, and counts those with impossible times. The writer does
 * this just before it stores them, so a batch waits in a third of the memory, and is still in the
 * cache when it is encoded. Returns 0 or -ENOMEM. Drop the records afterwards, also after a
 * failure.
 */
int batch_unpack_records(struct batch *batch);
void batch_drop_records(struct batch *batch);
/* Returns the bytes of a reset dictionary that this was the last batch to use, or else 0. */
size_t batch_release(struct batch *batch);
/* Returns the memory that the batch's records take while they are unpacked. */
size_t batch_bytes(const struct batch *batch);

/*
 * Replaces a message's string, which may be NULL, with valid UTF-8. Returns 0, -ENOMEM, or -E2BIG
 * if it is too long. `what` names the string in that error.
 */
int decode_text(char **text, const char *what, struct failure *failure);
