/* Implements `kprofctl pause`, which switches tracing off in running programs. */
#include "proto/util/array.h"
#include "tools/kprofctl/cli/times.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/views/orders.h"

enum {
	FLAG_FOR
};

static const struct flag flags[] = {
	[FLAG_FOR] = {"for", "DURATION", "resume by itself after this long: 90s, 30m, 2h"},
};

static int run(const struct invocation *invocation)
{
	Kprof__Order order = KPROF__ORDER__INIT;
	order.action = KPROF__ACTION__ACTION_PAUSE;
	const char *duration = invocation_flag(invocation, FLAG_FOR);
	order.has_duration_ns = duration != NULL;
	if (duration &&
	    (times_parse_duration(duration, &order.duration_ns) < 0 || order.duration_ns == 0))
		return report_usage("--for: '%s' is not a length of time such as 90s, 30m or 2h",
				    duration);
	return orders_give(invocation, &order, "Paused");
}

const struct command pause_command = {
	.name = "pause",
	.summary = "stop tracing in running programs",
	.description =
		"Switches tracing off in the programs that are running now; with no filter, in\n"
		"all that you may see. The gap shows in the coverage of later answers.\n"
		"For programs that start later too, use 'kprofctl policy'.\n",
	.examples = "  kprofctl pause --job 4812 --for 30m\n",
	.takes_format = true,
	.needs_daemon = true,
	.filters = FILTERS_OF_SOURCES,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
