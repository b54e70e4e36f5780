/* Holds the names of causes and patterns, and the sentences that go with them. */
#include "tools/kprofctl/analysis/stragglers/verdicts/wording.h"

#include "proto/util/text_buffer.h"
#include "tools/kprofctl/output/units.h"

/* A list of ranks shows this many numbers or spans. */
#define LISTED_SPANS 8

const char *const cause_names[CAUSE_COUNT] = {[CAUSE_GPU] = "gpu",
					      [CAUSE_KERNEL] = "kernel",
					      [CAUSE_HOST] = "host",
					      [CAUSE_LATE] = "late"};

const char *const cause_titles[CAUSE_COUNT] = {[CAUSE_GPU] = "slow GPU",
					       [CAUSE_KERNEL] = "slow kernel",
					       [CAUSE_HOST] = "slow host",
					       [CAUSE_LATE] = "late"};

const char *const pattern_names[PATTERN_KIND_COUNT] = {
	[PATTERN_RANK] = "rank", [PATTERN_GROUP] = "group", [PATTERN_ROTATING] = "rotating"};

static void describe_cause(struct buffer *out, const struct verdict *verdict, enum cause cause)
{
	text_append_format(out, "%s: ", cause_titles[cause]);
	if (cause == CAUSE_GPU)
		text_append_format(out, "its kernels take %.0f%% longer",
				   percent_more(verdict->kernel_ratio));
	else if (cause == CAUSE_KERNEL && isfinite(verdict->worst_ratio))
		text_append_format(out, "%s takes %.0f%% longer", verdict->worst_kernel,
				   percent_more(verdict->worst_ratio));
	else if (cause == CAUSE_KERNEL)
		text_append_format(out, "%s takes longer", verdict->worst_kernel);
	else if (cause == CAUSE_HOST && isfinite(verdict->gap_ratio))
		text_append_format(out, "the gaps between its launches are %.0f%% longer",
				   percent_more(verdict->gap_ratio));
	else if (cause == CAUSE_HOST)
		text_append(out, "it alone has gaps between its launches");
	else
		text_append(out, "the others wait for it, so it may have more to do");
}

static void append_time(struct buffer *out, const char *word, uint64_t time_ns)
{
	if (time_ns)
		text_append_format(out, " %s %s", word,
				   units_local(time_ns, "%Y-%m-%d %H:%M:%S", 0).text);
}

void wording_causes(struct buffer *out, const struct verdict *verdict)
{
	const char *joint = "";
	for (int cause = 0; cause < CAUSE_COUNT; cause++) {
		if (verdict->causes & 1U << cause) {
			text_append(out, joint);
			describe_cause(out, verdict, cause);
			joint = "; ";
		}
	}
	append_time(out, verdict->until_ns ? "from" : "since", verdict->since_ns);
	append_time(out, "until", verdict->until_ns);
}

void wording_ranks(struct buffer *out, const uint32_t *ranks, size_t count)
{
	text_append(out, count == 1 ? "rank" : "ranks");
	size_t first = 0;
	for (size_t spans = 0; first < count && spans < LISTED_SPANS; spans++) {
		size_t last = first;
		while (last + 1 < count && ranks[last + 1] == ranks[last] + 1)
			last++;
		text_append_format(out, "%s%u", spans ? ", " : " ", ranks[first]);
		if (last > first)
			text_append_format(out, "-%u", ranks[last]);
		first = last + 1;
	}
	if (first < count)
		text_append_format(out, " and %zu more", count - first);
}

const char *wording_advice(enum pattern_kind kind, enum cause cause)
{
	static const char *const for_rank[CAUSE_COUNT] = {
		[CAUSE_GPU] =
			"Check that GPU's clocks, temperature, power cap and other processes.",
		[CAUSE_KERNEL] =
			"Check whether that rank has larger inputs or shards than its peers.",
		[CAUSE_HOST] = "Check that rank's CPU load, data loader and NUMA binding.",
		[CAUSE_LATE] = "Look for work that only that rank does, such as logging.",
	};
	if (kind == PATTERN_GROUP)
		return "Spread the work more evenly: move layers or shards away from these ranks.";
	if (kind == PATTERN_ROTATING)
		return "Give the ranks equal work in each step, as by packing sequences by length, "
		       "and have them collect garbage in the same step.";
	return for_rank[cause];
}
