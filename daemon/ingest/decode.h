/* Checks a client's batch and turns it into what the store takes. */
#pragma once

#include "daemon/ingest/dictionary.h"

/*
 * The batch borrows the message, whose texts are made valid and whose columns are freed. The caller
 * releases *batch, also after a failure. -EBADMSG: malformed. -E2BIG: over a limit.
 */
int decode_batch(const struct dictionary *dictionary, Kprof__Batch *message, struct batch *batch,
		 struct failure *failure);
void batch_release(struct batch *batch);
/* The memory that it keeps alive, beside its message. */
size_t batch_bytes(const struct batch *batch);

/* Replaces a string of a message, which may be NULL, with valid UTF-8. `what` names it in errors.
 */
int decode_text(char **text, const char *what, struct failure *failure);
