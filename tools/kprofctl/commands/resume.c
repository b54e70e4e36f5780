/* Implements `kprofctl resume`, which switches tracing on again in paused programs. */
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/views/orders.h"

static int run(const struct invocation *invocation)
{
	Kprof__Order order = KPROF__ORDER__INIT;
	order.action = KPROF__ACTION__ACTION_RESUME;
	return orders_give(invocation, &order, "Resumed");
}

const struct command resume_command = {
	.name = "resume",
	.summary = "trace again after a pause",
	.description =
		"Switches tracing on again; with no filter, in all programs that you may see.\n",
	.examples = "  kprofctl resume --job 4812\n",
	.takes_format = true,
	.needs_daemon = true,
	.filters = FILTERS_OF_SOURCES,
	.run = run,
};
