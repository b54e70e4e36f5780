/* Checks a client's batch and turns it into what the store takes. */
#pragma once

#include "daemon/ingest/dictionary.h"

/*
 * Fills *batch, which borrows the message. The message's texts are made valid UTF-8. The caller
 * releases *batch, even after a failure. Returns 0, -ENOMEM, -EBADMSG for a malformed batch, or
 * -E2BIG for one over a limit.
 */
int decode_batch(const struct dictionary *dictionary, Kprof__Batch *message, struct batch *batch,
		 struct failure *failure);
/*
 * A batch waits without its records, since the message has them in a third of the memory. Unpacking
 * them twice is faster than fetching them from there. Any one thread may call these two.
 */
void batch_drop_records(struct batch *batch);
/* Returns 0 or -ENOMEM. The records must be dropped again, also after a failure. */
int batch_restore_records(struct batch *batch);
/* Returns the bytes of a reset dictionary that this was the last batch to use, or else 0. */
size_t batch_release(struct batch *batch);
/* Returns the memory that the batch's records take while they are unpacked. */
size_t batch_bytes(const struct batch *batch);

/*
 * Replaces a message's string, which may be NULL, with valid UTF-8. Returns 0, -ENOMEM, or -E2BIG
 * if it is too long. `what` names the string in that error.
 */
int decode_text(char **text, const char *what, struct failure *failure);
