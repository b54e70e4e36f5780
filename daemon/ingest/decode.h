/* Checks a client's batch and turns it into what the store takes. */
#pragma once

#include "daemon/ingest/dictionary.h"

/*
 * Fills *batch, which borrows the message. The message's texts are made valid UTF-8, and its packed
 * columns are freed. The caller releases *batch, even after a failure. Returns 0, -ENOMEM, -EBADMSG
 * for a malformed batch, or -E2BIG for one over a limit.
 */
int decode_batch(const struct dictionary *dictionary, Kprof__Batch *message, struct batch *batch,
		 struct failure *failure);
/* Returns the bytes of a reset dictionary that this was the last batch to use, or else 0. */
size_t batch_release(struct batch *batch);
/* Returns the memory that a batch keeps allocated, apart from its message and its dictionary. */
size_t batch_bytes(const struct batch *batch);

/*
 * Replaces a message's string, which may be NULL, with valid UTF-8. Returns 0, -ENOMEM, or -E2BIG
 * if it is too long. `what` names the string in that error.
 */
int decode_text(char **text, const char *what, struct failure *failure);
