/* Implements `kprofctl flush`, which makes running programs send their buffered records. */
#include "proto/util/array.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/views/orders.h"

enum {
	FLAG_FORCE
};

static const struct flag flags[] = {
	[FLAG_FORCE] = {"force", NULL,
			"also send records that wait behind an unfinished kernel, and list it"},
};

static int run(const struct invocation *invocation)
{
	Kprof__Order order = KPROF__ORDER__INIT;
	order.action = KPROF__ACTION__ACTION_FLUSH;
	order.has_force = order.force = invocation_flag(invocation, FLAG_FORCE) != NULL;
	return orders_give(invocation, &order, "Flushed");
}

const struct command flush_command = {
	.name = "flush",
	.summary = "make running programs send their buffered records",
	.description =
		"Has running programs send their records now. --force is for a program that is\n"
		"stuck: a kernel that it lists gets no duration, even if it ends later.\n",
	.examples = "  kprofctl flush\n"
		    "  kprofctl flush --force --job 4812 --rank 3\n",
	.takes_format = true,
	.needs_daemon = true,
	.filters = FILTERS_OF_SOURCES,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
