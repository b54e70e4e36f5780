/* Fits a range whose times are given into the open ones. */
#include "client-lib/tracers/host/nesting.h"

#include <sys/param.h>

#include "client-lib/base/wall_offset.h"

void nesting_deduct(struct nesting *nesting, uint64_t start_ns, uint64_t end_ns, uint64_t now_ns)
{
	struct nested_range *parent = nesting->innermost;
	if (!parent)
		return;
	nesting_charge(nesting, now_ns);
	/* The child's times are by the wall clock as it is now, which may have been set since. */
	uint64_t offset_ns = wall_offset_ns(now_ns);
	uint64_t from_ns = MAX(start_ns, parent->began_ns + offset_ns);
	uint64_t to_ns = MIN(end_ns, now_ns + offset_ns);
	if (to_ns > from_ns)
		parent->self_ns -= MIN(to_ns - from_ns, parent->self_ns);
}
