/* Sweeps over a thread's ranges with a stack of those that are open. */
#include "tools/kprofctl/import/spool/nesting.h"

#include <sys/param.h>

static uint64_t end_of(const struct spool_row *range)
{
	return range->values[COLUMN_START] + range->values[COLUMN_DURATION];
}

static void attribute_self_time(struct nesting *nesting, uint64_t until_ns)
{
	for (size_t level = nesting->depth; level-- > 0 && nesting->now_ns < until_ns;) {
		struct spool_row *range = &nesting->open[level];
		uint64_t end_ns = MIN(end_of(range), until_ns);
		if (end_ns > nesting->now_ns) {
			range->values[COLUMN_SELF] += end_ns - nesting->now_ns;
			nesting->now_ns = end_ns;
		}
	}
	nesting->now_ns = until_ns;
}

static int advance(struct nesting *nesting, uint64_t until_ns)
{
	attribute_self_time(nesting, until_ns);
	size_t kept = 0;
	int rc = 0;
	for (size_t level = 0; rc == 0 && level < nesting->depth; level++) {
		const struct spool_row *range = &nesting->open[level];
		if (end_of(range) <= until_ns)
			rc = nesting->sink.take(nesting->sink.context, range);
		else if (kept++ != level)
			nesting->open[kept - 1] = *range;
	}
	nesting->depth = kept;
	return rc;
}

int nesting_add(struct nesting *nesting, const struct spool_row *range)
{
	int rc = advance(nesting, range->values[COLUMN_START]);
	if (rc < 0)
		return rc;
	if (nesting->depth == NESTING_DEPTH_MAX) {
		struct spool_row lost = *range;
		lost.lost = true;
		lost.cause = KPROF__LOSS_CAUSE__LOSS_LIMIT;
		return nesting->sink.take(nesting->sink.context, &lost);
	}
	struct spool_row *open = &nesting->open[nesting->depth];
	*open = *range;
	open->values[COLUMN_DEPTH] = range->of_process ? VALUE_UNKNOWN : nesting->depth;
	nesting->depth++;
	open->values[COLUMN_SELF] = 0;
	return 0;
}

int nesting_finish(struct nesting *nesting)
{
	return advance(nesting, UINT64_MAX);
}
