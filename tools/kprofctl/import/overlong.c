/* Counts, for each stream, the kernels that lie wholly inside the one that ends last. */
#include "tools/kprofctl/import/overlong.h"

#include <sys/param.h>

#define SPANNED_MIN 3

static struct overlong_stream *find_stream(struct overlong *overlong, const uint64_t *values)
{
	struct overlong_stream *stream = overlong->streams;
	for (; stream < overlong->streams + overlong->stream_count; stream++)
		if (stream->device == values[COLUMN_DEVICE] &&
		    stream->stream == values[COLUMN_STREAM])
			return stream;
	if (overlong->stream_count == OVERLONG_STREAMS)
		return NULL;
	overlong->stream_count++;
	*stream = (struct overlong_stream){.device = values[COLUMN_DEVICE],
					   .stream = values[COLUMN_STREAM]};
	return stream;
}

static void count_spanned(struct overlong *overlong, struct overlong_stream *stream)
{
	if (++stream->spanned > SPANNED_MIN)
		overlong->spanned++;
	if (stream->spanned != SPANNED_MIN)
		return;
	overlong->spanned += SPANNED_MIN;
	overlong->from_ns =
		overlong->kernels++ ? MIN(overlong->from_ns, stream->start_ns) : stream->start_ns;
	overlong->to_ns = MAX(overlong->to_ns, stream->end_ns);
}

void overlong_add(struct overlong *overlong, const struct spool_row *row)
{
	const uint64_t *values = row->values;
	/* The branches of a graph run side by side, and may be reported on one stream. */
	if (row->lost || row->kind != KPROF__KIND__KIND_KERNEL ||
	    values[COLUMN_STREAM] == VALUE_UNKNOWN || values[COLUMN_GRAPH] != VALUE_UNKNOWN)
		return;
	struct overlong_stream *stream = find_stream(overlong, values);
	if (!stream)
		return;
	uint64_t end_ns = values[COLUMN_START] + values[COLUMN_DURATION];
	bool same_launch = values[COLUMN_CORRELATION] != VALUE_UNKNOWN &&
			   values[COLUMN_CORRELATION] == stream->correlation;
	if (end_ns > stream->end_ns) {
		stream->correlation = values[COLUMN_CORRELATION];
		stream->start_ns = values[COLUMN_START];
		stream->end_ns = end_ns;
		stream->spanned = 0;
	} else if (values[COLUMN_START] > stream->start_ns && end_ns < stream->end_ns &&
		   !same_launch) {
		count_spanned(overlong, stream);
	}
}
