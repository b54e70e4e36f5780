/* Takes the kinds of records that an older daemon would refuse out of one connection's frames. */
#pragma once

#include "proto/ingest.pb-c.h"
#include "proto/model/kinds.h"
#include "proto/util/buffer.h"
#include "proto/wire/limits.h"

/* These are the kinds of kprof 0.1.0, whose welcome lists none. Every daemon accepts them. */
#define KINDS_ALWAYS_ACCEPTED (KIND_BIT(KPROF__KIND__KIND_LAUNCH + 1) - 1)

/* It follows the connection's dictionaries. All zeros is the state of a new connection. */
struct kind_filter {
	size_t name_count;
	size_t shape_count;
	/* An entry has its bit set if its kind is refused. */
	uint8_t refused_names[LIMIT_DICTIONARY_NAMES / 8];
	uint8_t refused_shapes[LIMIT_DICTIONARY_SHAPES / 8];
};

/* Returns the set of the kinds that the daemon accepts. */
unsigned kind_filter_accepted(const Kprof__Welcome *welcome);

/*
 * Reads one encoded frame. If it holds a kind that is not in `accepted`, appends to `out` the frame
 * to send in its place. The filter must see each frame of definitions and each batch once, in the
 * order of sending. Returns 0 or -ENOMEM, after which the filter is of no more use.
 */
int kind_filter_apply(struct kind_filter *filter, unsigned accepted, const struct buffer *frame,
		      struct buffer *out);
