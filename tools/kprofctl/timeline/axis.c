/* Reads the ends of the axis from the filters, and asks for the sources if one is missing. */
#include "tools/kprofctl/timeline/axis.h"

#include <stdlib.h>
#include <sys/param.h>

#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/views/sources.h"

static int find_records(const struct session *session, const struct filter_list *filters,
			struct axis *records)
{
	unsigned of_records = 0;
	for (int key = 0; key < FILTER_KEY_COUNT; key++)
		if (filter_definitions[key].scope != FILTER_SCOPE_SOURCE)
			of_records |= FILTER_BIT(key);
	struct filter_list of_sources = {0};
	struct sources sources = {0};
	int status = filter_list_copy(&of_sources, filters, of_records);
	if (status == STATUS_OK)
		status = sources_fetch(session, &of_sources, &sources);
	if (status == STATUS_OK && sources.answer.coverage->has_from_ns)
		*records = (struct axis){sources.answer.coverage->from_ns,
					 sources.answer.coverage->to_ns + 1};
	sources_release(&sources);
	filter_list_release(&of_sources);
	return status;
}

int axis_find(const struct session *session, const struct invocation *invocation, struct axis *axis)
{
	const struct filter_list *filters = &invocation->filters;
	*axis = (struct axis){0, UINT64_MAX};
	for (size_t i = 0; i < filters->count; i++) {
		int key = filter_find(filters->items[i]->key);
		uint64_t time_ns = strtoull(filters->items[i]->value, NULL, 10);
		if (key == FILTER_SINCE)
			axis->from_ns = MAX(axis->from_ns, time_ns);
		if (key == FILTER_UNTIL)
			axis->until_ns = MIN(axis->until_ns, time_ns);
	}
	if (axis->until_ns == UINT64_MAX && filters->ends_now)
		axis->until_ns = invocation->now_ns;
	bool has_start = filter_list_value(filters, FILTER_SINCE) != NULL;
	if (has_start && axis->until_ns != UINT64_MAX)
		return STATUS_OK;

	struct axis records = {UINT64_MAX, 0};
	int status = find_records(session, filters, &records);
	if (!has_start)
		axis->from_ns = records.from_ns;
	if (axis->until_ns == UINT64_MAX)
		axis->until_ns = records.until_ns;
	return status;
}
