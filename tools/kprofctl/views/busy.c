/* Collects the daemon's replies on busy time, and sorts them. */
#include "tools/kprofctl/views/busy.h"

#include <stdlib.h>

#include "proto/util/array.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/views/fields.h"
#include "tools/kprofctl/views/sources.h"

static int compare_times(const void *left, const void *right)
{
	static const enum field sort_fields[] = {FIELD_GPU, FIELD_PID, FIELD_GPU_UUID, FIELD_START};
	const Kprof__Busy *sides[] = {*(const Kprof__Busy *const *)left,
				      *(const Kprof__Busy *const *)right};
	int result = source_compare_ranks(sides[0]->source, sides[1]->source);
	if (result)
		return result;
	struct row rows[2] = {0};
	for (size_t i = 0; i < ARRAY_LENGTH(rows); i++) {
		row_set_source(&rows[i], sides[i]->source);
		row_set_device(&rows[i], sides[i]->gpu);
		rows[i].cells[FIELD_START] = cell_number(sides[i]->from_ns);
	}
	for (size_t i = 0; result == 0 && i < ARRAY_LENGTH(sort_fields); i++)
		result = row_compare(&rows[0], &rows[1], sort_fields[i]);
	return result;
}

static int collect_times(struct busy_times *times)
{
	size_t capacity = 0;
	for (size_t i = 0; i < times->answer.count; i++) {
		const Kprof__Reply *reply = times->answer.replies[i];
		if (ARRAY_RESERVE(times->items, capacity, times->count + reply->n_busy) < 0)
			return report_no_memory();
		for (size_t j = 0; j < reply->n_busy; j++)
			times->items[times->count++] = reply->busy[j];
	}
	if (times->items)
		qsort(times->items, times->count, sizeof(Kprof__Busy *), compare_times);
	return STATUS_OK;
}

int busy_times_fetch(const struct session *session, const struct filter_list *filters,
		     bool whole_gpus, struct busy_times *times)
{
	return busy_times_fetch_series(session, filters, whole_gpus, 0, times);
}

int busy_times_fetch_series(const struct session *session, const struct filter_list *filters,
			    bool whole_gpus, uint64_t interval_ns, struct busy_times *times)
{
	Kprof__BusyRequest wanted = KPROF__BUSY_REQUEST__INIT;
	wanted.has_whole_gpus = wanted.whole_gpus = whole_gpus;
	wanted.has_interval_ns = interval_ns != 0;
	wanted.interval_ns = interval_ns;
	Kprof__Request request = KPROF__REQUEST__INIT;
	request.command_case = KPROF__REQUEST__COMMAND_BUSY;
	request.busy = &wanted;

	*times = (struct busy_times){0};
	int status = answer_fetch(session, &request, filters, &times->answer);
	return status == STATUS_OK ? collect_times(times) : status;
}

void busy_times_release(struct busy_times *times)
{
	free(times->items);
	answer_release(&times->answer);
	*times = (struct busy_times){0};
}
