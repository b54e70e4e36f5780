/* The trace command. Each page has a snapshot of its own, so a slow reader holds none open. */
#include <errno.h>
#include <sys/param.h>

#include "daemon/occupancy/occupancy.h"
#include "daemon/query/attribution.h"
#include "daemon/query/commands.h"
#include "daemon/query/trace_page.h"
#include "daemon/store/read/focus.h"

/* A frame lists each kernel, source and device once. This is the index of one in its list. */
struct listed {
	const void *address;
	uint32_t index;
	UT_hash_handle hh;
};

struct trace {
	struct answer *answer;
	/* This part of the window is still to be read. */
	struct window rest;
	/* With the longest first, each page reads all of the window, and goes on from here. */
	struct trace_place last_place;
	uint64_t limit;
	struct trace_page page;

	struct buffer frame;
	struct listed *listed;
	uint32_t kernel_count;
	uint32_t source_count;
	uint32_t device_count;
};

/* Sets *index to the place of `address` in its list. If it has none yet, `piece` adds it. */
static int list_once(struct trace *trace, const void *address, const Kprof__Records *piece,
		     uint32_t *count, uint32_t *index)
{
	struct listed *listed;
	HASH_FIND_PTR(trace->listed, &address, listed);
	if (listed) {
		*index = listed->index;
		return 0;
	}
	listed = malloc(sizeof(*listed));
	if (!listed)
		return -ENOMEM;
	*listed = (struct listed){.address = address, .index = *index = (*count)++};
	replies_pack(&trace->frame, &piece->base);
	HASH_ADD_PTR(trace->listed, address, listed);
	if (HASH_ADDED(listed))
		return 0;
	free(listed);
	return -ENOMEM;
}

#define PIECE(field, item)                                                    \
	(&(Kprof__Records){                                                   \
		.base = PROTOBUF_C_MESSAGE_INIT(&kprof__records__descriptor), \
		.n_##field = 1,                                               \
		.field = (__typeof__(*((Kprof__Records *)NULL)->field)[]){(void *)(item)}})

static int set_indexes(struct trace *trace, const struct trace_page_record *record,
		       Kprof__Record *message)
{
	const struct known_device *device;
	int rc = catalog_device(&trace->answer->catalog, record->source,
				record->values[COLUMN_DEVICE], &device);
	if (rc == 0)
		rc = list_once(trace, record->name, PIECE(kernels, &record->name->kernel),
			       &trace->kernel_count, &message->kernel);
	if (rc == 0)
		rc = list_once(trace, record->source,
			       PIECE(sources, record->source->stored.identity),
			       &trace->source_count, &message->source);
	if (rc < 0 || !device)
		return rc;

	struct occupancy occupancy = {0};
	message->has_active_blocks = message->has_occupancy =
		occupancy_compute(device->facts.limits, &record->shape, &occupancy);
	message->active_blocks = occupancy.active_blocks;
	message->occupancy = occupancy.fraction;
	message->has_device = true;
	return list_once(trace, device, PIECE(devices, &device->facts), &trace->device_count,
			 &message->device);
}

static void set_values(Kprof__Record *message, const uint64_t *values)
{
	message->start_ns = values[COLUMN_START];
	message->duration_ns = values[COLUMN_DURATION];
#define SET_IF_KNOWN(id, tag, name, role, ...)                                       \
	COLUMN_IF_OPTIONAL(role, message->has_##name = values[tag] != VALUE_UNKNOWN; \
			   message->name = values[tag];)
	RECORD_COLUMNS(SET_IF_KNOWN)
#undef SET_IF_KNOWN
}

static int add_record(struct trace *trace, const struct trace_page_record *record)
{
	Kprof__Record message = KPROF__RECORD__INIT;
	set_values(&message, record->values);
	Kprof__Shape shape;
	shape_to_message(&record->shape, &shape);
	message.shape = shape_is_none(&record->shape) ? NULL : &shape;

	Kprof__Metric metrics[LIMIT_BATCH_METRICS];
	Kprof__Metric *metric_list[LIMIT_BATCH_METRICS];
	for (size_t i = 0; i < record->metric_count; i++) {
		const struct trace_page_metric *metric =
			&trace->page.metrics[record->first_metric + i];
		kprof__metric__init(metric_list[i] = &metrics[i]);
		metrics[i].name = (char *)metric->name;
		metrics[i].value = metric->value;
	}
	message.n_metrics = record->metric_count;
	message.metrics = metric_list;

	int rc = set_indexes(trace, record, &message);
	if (rc == 0)
		replies_pack(&trace->frame, &PIECE(records, &message)->base);
	extent_merge(&trace->answer->coverage.extent,
		     (struct extent){message.start_ns, message.start_ns,
				     message.start_ns + message.duration_ns});
	return rc;
}

static int send_frame(struct trace *trace)
{
	int rc = trace->frame.length || trace->frame.failed
			 ? replies_send_records(&trace->answer->replies, &trace->frame)
			 : 0;
	buffer_clear(&trace->frame);
	HASH_RELEASE(trace->listed, free);
	trace->kernel_count = trace->source_count = trace->device_count = 0;
	return rc;
}

static int send_page(struct trace *trace)
{
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < trace->page.count && trace->limit; i++, trace->limit--) {
		rc = add_record(trace, &trace->page.records[i]);
		if (rc == 0 && trace->frame.length >= 4 * (size_t)REPLIES_FRAME_BYTES)
			rc = send_frame(trace);
	}
	return rc == 0 ? send_frame(trace) : rc;
}

/*
 * Fixes the window's end at what is stored now, so that the answer ends even if records keep
 * arriving, and finds the coverage.
 */
static int scan(struct answer *answer, void *context)
{
	struct trace *trace = context;
	int rc = selection_resolve(&answer->selection, answer->snapshot);
	struct window stored = {0, snapshot_last_start_ns(answer->snapshot) + 1};
	trace->rest = window_overlap(answer->selection.window,
				     snapshot_cut_to_focus(answer->snapshot, stored));
	if (rc == 0)
		rc = block_filter_note_gone(answer, answer->selection.window);
	return rc == 0 ? coverage_scan(&answer->coverage, &answer->catalog) : rc;
}

static int read_page(struct answer *answer, void *context)
{
	struct trace *trace = context;
	int rc = answer->has_sent ? 0 : scan(answer, trace);
	if (rc < 0 || trace->limit == 0)
		return rc;
	attribution_release(answer);
	if (answer->request->trace->longest_first) {
		rc = trace_page_fill_longest(&trace->page, answer, trace->rest, trace->limit,
					     &trace->last_place);
		if (trace->page.count < MIN(trace->limit, TRACE_PAGE_RECORDS))
			trace->rest = WINDOW_NONE;
		return rc;
	}
	rc = trace_page_fill(&trace->page, answer, trace->rest, trace->limit);
	trace->rest.from_ns = trace->page.window.until_ns;
	/* Blocks may have expired since the scan. */
	return rc == 0 && answer->has_sent ? block_filter_note_gone(answer, trace->page.window)
					   : rc;
}

int answer_trace(struct answer *answer)
{
	const Kprof__TraceRequest *request = answer->request->trace;
	struct trace trace = {.answer = answer,
			      .last_place = TRACE_PLACE_FIRST,
			      .limit = request->has_limit ? request->limit : UINT64_MAX};
	int rc;
	do {
		rc = answer_read(answer, read_page, &trace);
		if (rc == 0)
			rc = send_page(&trace);
		if (answer->catalog.bytes > trace_page_bytes(&trace.page) + CATALOG_KEPT_BYTES) {
			trace_page_release(&trace.page);
			catalog_release(&answer->catalog);
		}
	} while (rc == 0 && trace.limit && !window_is_empty(trace.rest));
	HASH_RELEASE(trace.listed, free);
	buffer_release(&trace.frame);
	trace_page_release(&trace.page);
	return rc;
}
