/* Sends a pause, resume or flush order, and prints a row for each program's response. */
#include "tools/kprofctl/views/orders.h"

#include <stdlib.h>

#include "proto/util/array.h"
#include "proto/util/text.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/views/sources.h"
#include "tools/kprofctl/views/view.h"

static const struct view_field source_fields[] = {
	{FIELD_JOB, 3, SHOWN}, {FIELD_RANK, 2, SHOWN},    {FIELD_HOST, 8, SHOWN_IF_VARIED},
	{FIELD_PID, 0, SHOWN}, {FIELD_PROGRAM, 7, SHOWN}, {FIELD_DONE, 0, SHOWN},
};

static const struct view_field unfinished_fields[] = {
	{FIELD_UNFINISHED, 0, SHOWN},
	{FIELD_START, 1, SHOWN},
	{FIELD_DEVICE, 4, SHOWN},
	{FIELD_STREAM, 5, SHOWN},
};

struct results {
	const Kprof__OrderResult **items;
	size_t count;
	size_t capacity;
	uint64_t done;
	/* So many of those stay untraced because of the policy. */
	uint64_t held;
	uint64_t unfinished;
};

static int compare_results(const void *a, const void *b)
{
	return source_compare((*(const Kprof__OrderResult *const *)a)->source,
			      (*(const Kprof__OrderResult *const *)b)->source);
}

static int collect_results(const struct answer *answer, struct results *results)
{
	for (size_t i = 0; i < answer->count; i++) {
		for (size_t j = 0; j < answer->replies[i]->n_order_results; j++) {
			const Kprof__OrderResult *result = answer->replies[i]->order_results[j];
			if (ARRAY_RESERVE(results->items, results->capacity, results->count + 1) <
			    0)
				return report_no_memory();
			results->items[results->count++] = result;
			results->done += result->done;
			results->held += result->done && result->held_by_policy;
			results->unfinished += result->n_unfinished;
		}
	}
	if (results->items)
		qsort(results->items, results->count, sizeof(*results->items), compare_results);
	return STATUS_OK;
}

/* Writes a row for each unfinished kernel, or a single row if there is none. */
static int write_result(struct view *view, const Kprof__OrderResult *result)
{
	struct row row = {0};
	row_set_source(&row, result->source);
	row.cells[FIELD_DONE] = cell_number(result->done);
	int status = result->n_unfinished == 0 ? view_row(view, &row) : STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < result->n_unfinished; i++) {
		const Kprof__Unfinished *unfinished = result->unfinished[i];
		char *name = text_from_bytes(unfinished->name.data, unfinished->name.len);
		if (!name)
			return report_no_memory();
		row.cells[FIELD_UNFINISHED] = cell_text(name);
		row.cells[FIELD_START] = CELL_OF(unfinished, start_ns);
		row.cells[FIELD_DEVICE] = CELL_OF(unfinished, device);
		row.cells[FIELD_STREAM] = CELL_OF(unfinished, stream);
		status = view_row(view, &row);
		free(name);
	}
	return status;
}

static int show(enum format format, const Kprof__Order *order, const char *past_verb,
		const struct results *results, const Kprof__Coverage *coverage)
{
	struct view view = {0};
	view_add(&view, source_fields, ARRAY_LENGTH(source_fields));
	if (order->force)
		view_add(&view, unfinished_fields, ARRAY_LENGTH(unfinished_fields));
	view_start(&view, format, stdout);
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < results->count; i++)
		status = write_result(&view, results->items[i]);

	uint64_t held = order->action == KPROF__ACTION__ACTION_RESUME ? results->held : 0;
	output_remark(&view.output, "%s %s%s%s.", past_verb,
		      units_counted(results->done - held, "source").text,
		      order->has_duration_ns ? " for " : "",
		      order->has_duration_ns ? units_duration(order->duration_ns).text : "");
	if (order->force && results->done > 0)
		output_remark(&view.output, "Not finished: %s.",
			      units_counted(results->unfinished, "kernel").text);
	if (status == STATUS_OK)
		status = output_finish_briefly(&view.output, coverage);
	output_release(&view.output);
	if (held)
		report_note("the policy still leaves out %s; see 'kprofctl policy'",
			    units_counted(held, "source").text);
	return status;
}

int orders_give(const struct invocation *invocation, Kprof__Order *order, const char *past_verb)
{
	Kprof__Request request = KPROF__REQUEST__INIT;
	request.command_case = KPROF__REQUEST__COMMAND_ORDER;
	request.order = order;

	struct answer answer;
	struct results results = {0};
	int status = answer_ask(invocation, SESSION_LIVE, &request, &answer);
	if (status == STATUS_OK)
		status = collect_results(&answer, &results);
	if (status == STATUS_OK)
		status = show(invocation->format, order, past_verb, &results, answer.coverage);
	if (status == STATUS_OK && results.count == 0)
		report_note("no running program matches; 'kprofctl status' lists them");
	if (results.done < results.count)
		status = report_failure("%s did not answer in time; "
					"check whether the program is stopped or stuck",
					units_counted(results.count - results.done, "source").text);
	free(results.items);
	answer_release(&answer);
	return status;
}
