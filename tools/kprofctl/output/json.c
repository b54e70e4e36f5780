/* Writes cells as JSON values, and nests the columns whose keys have a dot. */
#include "tools/kprofctl/output/json.h"

#include <inttypes.h>
#include <string.h>

#include "proto/util/text_buffer.h"
#include "tools/kprofctl/output/escape.h"

static void append_text_or_null(struct buffer *out, const char *text)
{
	if (text)
		escape_json(out, text);
	else
		text_append(out, "null");
}

static void append_device(struct buffer *out, const Kprof__Device *device)
{
	text_append(out, "{\"gpu\": ");
	if (device->has_index)
		text_append_number(out, device->index);
	else
		text_append(out, "null");
	text_append(out, ", \"gpu_uuid\": ");
	append_text_or_null(out, device->uuid);
	text_append(out, ", \"gpu_name\": ");
	append_text_or_null(out, device->name);
	text_append(out, "}");
}

static void append_metric(struct buffer *out, const Kprof__Metric *metric)
{
	struct cell value = cell_real(metric->value);
	escape_json(out, metric->name);
	text_append(out, value.known ? ": " : ": null");
	if (value.known)
		cell_format_exact(out, CELL_AMOUNT, &value);
}

static void append_item(struct buffer *out, enum cell_type type, const void *items, size_t index)
{
	if (type == CELL_DIMENSIONS) {
		text_append_number(out, ((const uint32_t *)items)[index]);
	} else if (type == CELL_TEXTS) {
		escape_json(out, ((char *const *)items)[index]);
	} else if (type == CELL_LABELS) {
		const Kprof__Label *label = ((Kprof__Label *const *)items)[index];
		escape_json(out, label->key);
		text_append(out, ": ");
		escape_json(out, label->value);
	} else if (type == CELL_METRICS) {
		append_metric(out, ((Kprof__Metric *const *)items)[index]);
	} else if (type == CELL_BINS) {
		const struct bin *bin = (const struct bin *)items + index;
		text_append_format(out,
				   "{\"from_ns\": %" PRIu64 ", \"to_ns\": %" PRIu64
				   ", \"count\": %" PRIu64 "}",
				   bin->from_ns, bin->to_ns, bin->count);
	} else {
		append_device(out, ((Kprof__Device *const *)items)[index]);
	}
}

static void append_list(struct buffer *out, enum cell_type type, const struct cell *cell)
{
	bool named = type == CELL_LABELS || type == CELL_METRICS;
	text_append(out, named ? "{" : "[");
	for (size_t i = 0; i < cell->item_count; i++) {
		text_append(out, i ? ", " : "");
		append_item(out, type, cell->items, i);
	}
	text_append(out, named ? "}" : "]");
}

static void append_value(struct buffer *out, enum cell_type type, const struct cell *cell)
{
	if (!cell->known) {
		text_append(out, "null");
		return;
	}
	switch (type) {
	case CELL_TEXT:
		escape_json(out, cell->text);
		break;
	case CELL_KERNEL_ID:
	case CELL_INSTANT:
	case CELL_MINUTE:
	case CELL_DATE:
	case CELL_TIME_OF_DAY:
		text_append(out, "\"");
		cell_format_exact(out, type, cell);
		text_append(out, "\"");
		break;
	case CELL_DIMENSIONS:
	case CELL_TEXTS:
	case CELL_LABELS:
	case CELL_DEVICES:
	case CELL_METRICS:
	case CELL_BINS:
		append_list(out, type, cell);
		break;
	default:
		cell_format_exact(out, type, cell);
	}
}

/* Returns the length of the "a." in "a.x", or 0 if the key has no dot. */
static size_t parent_bytes(const char *key)
{
	const char *dot = strchr(key, '.');
	return dot ? (size_t)(dot - key) + 1 : 0;
}

/* Writes what stands between the value of `previous`, which may be NULL, and that of `key`. */
static void append_key(struct buffer *out, const char *previous, const char *key)
{
	size_t parent = parent_bytes(key);
	bool siblings = previous && parent && strncmp(previous, key, parent) == 0;
	if (previous)
		text_append(out, parent_bytes(previous) && !siblings ? "}, " : ", ");
	if (parent && !siblings)
		text_append_format(out, "\"%.*s\": {", (int)parent - 1, key);
	escape_json(out, key + parent);
	text_append(out, ": ");
}

void json_append_object(struct buffer *out, const struct output_column *columns,
			const struct cell *cells, size_t count)
{
	const char *previous = NULL;
	text_append(out, "{");
	for (size_t step = 0; step < 2 * count; step++) {
		const struct output_column *column = output_column_at(columns, count, step);
		if (!column)
			continue;
		append_key(out, previous, column->key);
		append_value(out, column->type, &cells[column - columns]);
		previous = column->key;
	}
	text_append(out, previous && parent_bytes(previous) ? "}}" : "}");
}
