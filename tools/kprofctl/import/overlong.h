/*
 * Finds kernels whose end cannot be true. A stream runs its kernels in order, and at most the next
 * one or two may start early. So a kernel that outlasts several later ones has a wrong timestamp.
 */
#pragma once

#include "tools/kprofctl/import/spool/spool_record.h"

#define OVERLONG_STREAMS 256

/* A zeroed one has seen no kernel. */
struct overlong {
	uint64_t kernels; /* that were found */
	uint64_t spanned; /* the later kernels inside those */
	/* These enclose all that were found. */
	uint64_t from_ns;
	uint64_t to_ns;

	/* Each stream has the kernel that ends last so far. Further streams are not checked. */
	size_t stream_count;
	struct overlong_stream {
		uint64_t device, stream, correlation, start_ns, end_ns, spanned;
	} streams[OVERLONG_STREAMS];
};

/* Takes the rows of one process, in the order of their starts. It ignores all but kernels. */
void overlong_add(struct overlong *overlong, const struct spool_row *row);
