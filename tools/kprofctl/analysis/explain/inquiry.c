/* Keeps the account of a job's GPU time, and the list of findings. */
#include "tools/kprofctl/analysis/explain/inquiry.h"

#include <sys/param.h>

#include "proto/util/array.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/cli/command_text.h"
#include "tools/kprofctl/output/units.h"

uint64_t inquiry_take(struct inquiry *inquiry, enum time_part part, uint64_t wanted_ns)
{
	uint64_t taken_ns = MIN(wanted_ns, inquiry->left_ns[part]);
	inquiry->left_ns[part] -= taken_ns;
	return taken_ns;
}

uint64_t inquiry_take_waiting(struct inquiry *inquiry, uint64_t wanted_ns)
{
	uint64_t taken_ns = inquiry_take(inquiry, PART_COMMUNICATION, wanted_ns);
	return taken_ns + inquiry_take(inquiry, PART_UNEXPLAINED, wanted_ns - taken_ns);
}

double inquiry_percent(const struct inquiry *inquiry, uint64_t time_ns)
{
	return 100 * (double)time_ns / (double)MAX(inquiry->job->time.wall_ns, 1);
}

struct finding *inquiry_add(struct inquiry *inquiry, const char *name, uint64_t lost_ns,
			    const char *command)
{
	struct explanation *explanation = inquiry->explanation;
	if (ARRAY_RESERVE(explanation->findings, explanation->capacity, explanation->count + 1) < 0)
		return NULL;
	struct finding *finding = &explanation->findings[explanation->count++];
	*finding = (struct finding){.name = name, .lost_ns = lost_ns};
	if (command) {
		command_text_begin(&finding->command, inquiry->invocation, command);
		command_text_add_filters(&finding->command, &inquiry->filters, 0);
	}
	return finding;
}

const char *inquiry_word(const struct inquiry *inquiry, const char *for_one, const char *for_more)
{
	return inquiry->job->time.gpus == 1 ? for_one : for_more;
}

void inquiry_append_share(const struct inquiry *inquiry, struct buffer *out, uint64_t in_steps_ns,
			  uint64_t total_ns)
{
	uint64_t steps = inquiry->job->steps.count;
	if (steps && in_steps_ns)
		text_append_format(out, "%s of each step",
				   units_duration(in_steps_ns / steps).text);
	else
		text_append_format(out, "%s%s",
				   units_duration(total_ns / inquiry->job->time.gpus).text,
				   inquiry_word(inquiry, " in all", " each"));
}
