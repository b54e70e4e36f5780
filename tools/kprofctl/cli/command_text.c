/* Turns an invocation's place and a list of filters back into flags. */
#include "tools/kprofctl/cli/command_text.h"

#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/util/text.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/output/escape.h"
#include "tools/kprofctl/output/units.h"

void command_text_add_flag(struct buffer *out, const char *name, const char *value)
{
	if (!value)
		return;
	text_append_format(out, " --%s%s", name, *value == '-' ? "=" : " ");
	escape_shell(out, value);
}

void command_text_begin(struct buffer *out, const struct invocation *invocation, const char *words)
{
	static const enum common_flag places[] = {COMMON_DIR, COMMON_DB, COMMON_CLICKHOUSE,
						  COMMON_CLICKHOUSE_CREDENTIALS,
						  COMMON_CLICKHOUSE_CA};
	text_append_format(out, "kprofctl %s", words);
	for (size_t i = 0; i < ARRAY_LENGTH(places); i++)
		command_text_add_flag(out, common_flags[places[i]].name,
				      invocation->common[places[i]]);
	if (invocation->common[COMMON_FLEET])
		text_append(out, " --fleet");
}

void job_append_flags(struct buffer *out, struct job job)
{
	if (job_is_array_task(job))
		text_append_format(out, " --job %s_%s", job.array_job, job.array_task);
	else
		command_text_add_flag(out, "job", job.name);
	command_text_add_flag(out, "namespace", job.namespace);
}

void command_text_add_filters(struct buffer *out, const struct filter_list *filters,
			      unsigned left_out)
{
	for (size_t i = 0; i < filters->count; i++) {
		const Kprof__Filter *filter = filters->items[i];
		int key = filter_find(filter->key);
		uint64_t time_ns;
		if (key < 0 || left_out & FILTER_BIT(key))
			continue;
		if (filter_definitions[key].type != FILTER_TYPE_TIME ||
		    text_parse_unsigned(filter->value, UINT64_MAX, &time_ns) < 0)
			command_text_add_flag(out, filter->key, filter->value);
		else if (time_ns % SECOND_NS)
			command_text_add_flag(out, filter->key, units_rfc3339(time_ns).text);
		else
			text_append_format(out, " --%s %.19sZ", filter->key,
					   units_rfc3339(time_ns).text);
	}
}

void command_text_for_node(struct buffer *out, const struct invocation *invocation)
{
	const struct command *command = invocation->command;
	text_append_format(out, "kprofctl %s", command->name);
	for (size_t i = 0; i < invocation->use_count; i++) {
		const struct flag *flag = &command->flags[invocation->uses[i].flag];
		if (flag->placeholder)
			command_text_add_flag(out, flag->name, invocation->uses[i].value);
		else
			text_append_format(out, " --%s", flag->name);
	}
	command_text_add_filters(out, &invocation->filters, 0);
	command_text_add_flag(out, common_flags[COMMON_FORMAT].name,
			      invocation->common[COMMON_FORMAT]);
	for (size_t i = 0; i < invocation->operand_count; i++) {
		text_append(out, " ");
		escape_shell(out, invocation->operands[i]);
	}
}
