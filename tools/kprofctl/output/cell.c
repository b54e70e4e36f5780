/* Formats and compares cells by their type. */
#include "tools/kprofctl/output/cell.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "proto/util/text_buffer.h"
#include "tools/kprofctl/output/units.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static void format_real(struct buffer *out, double real)
{
	/* With a point, so that a reader that tells integers from reals always gets a real. */
	if (real == floor(real) && fabs(real) < 1e18)
		text_append_format(out, "%.1f", real);
	else
		text_append_format(out, "%.15g", real);
}

static void format_item(struct buffer *out, enum cell_type type, const void *items, size_t index)
{
	if (type == CELL_DIMENSIONS) {
		text_append_number(out, ((const uint32_t *)items)[index]);
	} else if (type == CELL_TEXTS) {
		text_append(out, ((char *const *)items)[index]);
	} else if (type == CELL_LABELS) {
		const Kprof__Label *label = ((Kprof__Label *const *)items)[index];
		text_append_format(out, "%s=%s", label->key, label->value);
	} else if (type == CELL_METRICS) {
		const Kprof__Metric *metric = ((Kprof__Metric *const *)items)[index];
		text_append_format(out, "%s=%.15g", metric->name, metric->value);
	} else if (type == CELL_BINS) {
		const struct bin *bin = (const struct bin *)items + index;
		text_append_format(out, "%" PRIu64 "-%" PRIu64 "=%" PRIu64, bin->from_ns,
				   bin->to_ns, bin->count);
	} else {
		const Kprof__Device *device = ((Kprof__Device *const *)items)[index];
		if (device->has_index)
			text_append_number(out, device->index);
		else
			text_append(out, device->uuid ? device->uuid : "?");
	}
}

static void format_list(struct buffer *out, enum cell_type type, const void *items, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (i > 0)
			text_append(out, type == CELL_DIMENSIONS ? "x" : ",");
		format_item(out, type, items, i);
	}
}

void cell_format_exact(struct buffer *out, enum cell_type type, const struct cell *cell)
{
	switch (type) {
	case CELL_TEXT:
	case CELL_JSON:
		text_append(out, cell->text);
		break;
	case CELL_KERNEL_ID:
		text_append_format(out, "%016" PRIx64, cell->number);
		break;
	case CELL_NUMBER:
	case CELL_COUNT:
	case CELL_DURATION:
	case CELL_BYTES:
		text_append_number(out, cell->number);
		break;
	case CELL_BOOLEAN:
		text_append(out, cell->number ? "true" : "false");
		break;
	case CELL_INSTANT:
	case CELL_MINUTE:
	case CELL_DATE:
	case CELL_TIME_OF_DAY:
		text_append(out, units_rfc3339(cell->number).text);
		break;
	case CELL_PERCENT:
	case CELL_SHARE:
	case CELL_RATE:
	case CELL_RATIO:
	case CELL_AMOUNT:
	case CELL_PERCENT_CHANGE:
		format_real(out, cell->real);
		break;
	case CELL_CHANGE:
		/* Adding zero turns -0 into 0. */
		text_append_format(out, "%.0f", round(cell->real) + 0.0);
		break;
	case CELL_DIMENSIONS:
	case CELL_TEXTS:
	case CELL_LABELS:
	case CELL_DEVICES:
	case CELL_METRICS:
	case CELL_BINS:
		format_list(out, type, cell->items, cell->item_count);
		break;
	}
}

/* 256x1x1 reads better as 256. */
static size_t count_significant_dimensions(const struct cell *cell)
{
	const uint32_t *dimensions = cell->items;
	size_t count = cell->item_count;
	while (count > 1 && dimensions[count - 1] == 1)
		count--;
	return count;
}

void cell_format_readable(struct buffer *out, enum cell_type type, const struct cell *cell)
{
	switch (type) {
	case CELL_COUNT:
		text_append(out, units_count(cell->number).text);
		break;
	case CELL_DURATION:
		text_append(out, units_duration(cell->number).text);
		break;
	case CELL_BYTES:
		text_append(out, units_bytes(cell->number).text);
		break;
	case CELL_BOOLEAN:
		text_append(out, cell->number ? "yes" : "no");
		break;
	case CELL_INSTANT:
		text_append(out, units_local(cell->number, "%F %T", 0).text);
		break;
	case CELL_MINUTE:
		text_append(out, units_local(cell->number, "%F %R", 0).text);
		break;
	case CELL_DATE:
		text_append(out, units_local(cell->number, "%F", 0).text);
		break;
	case CELL_TIME_OF_DAY:
		text_append(out, units_local(cell->number, "%T", 6).text);
		break;
	case CELL_PERCENT:
		text_append_format(out, "%.1f", cell->real);
		break;
	case CELL_SHARE:
		text_append_format(out, "%.0f%%", cell->real * 100);
		break;
	case CELL_RATE:
		text_append_format(out, cell->real > 0 && cell->real < 10 ? "%.1f/s" : "%.0f/s",
				   cell->real);
		break;
	case CELL_RATIO:
		text_append_format(out, cell->real < 99.995 ? "%.2fx" : "%.0fx", cell->real);
		break;
	case CELL_AMOUNT:
		text_append(out, units_amount(cell->real).text);
		break;
	case CELL_CHANGE:
		text_append(out, units_change(cell->real).text);
		break;
	case CELL_PERCENT_CHANGE:
		text_append(out, units_percent_change(cell->real).text);
		break;
	case CELL_DIMENSIONS:
		format_list(out, type, cell->items, count_significant_dimensions(cell));
		break;
	default:
		cell_format_exact(out, type, cell);
	}
}

static int compare_dimensions(const struct cell *a, const struct cell *b)
{
	const uint32_t *left = a->items;
	const uint32_t *right = b->items;
	for (size_t i = 0; i < a->item_count && i < b->item_count; i++)
		if (left[i] != right[i])
			return COMPARE(left[i], right[i]);
	return 0;
}

int cell_compare(enum cell_type type, const struct cell *a, const struct cell *b)
{
	if (!a->known || !b->known)
		return b->known - a->known;
	switch (type) {
	case CELL_TEXT:
		/* So that job 999 comes before job 1000. */
		return strverscmp(a->text, b->text);
	case CELL_PERCENT:
	case CELL_SHARE:
	case CELL_RATE:
	case CELL_RATIO:
	case CELL_AMOUNT:
	case CELL_CHANGE:
	case CELL_PERCENT_CHANGE:
		return COMPARE(a->real, b->real);
	case CELL_DIMENSIONS:
		return compare_dimensions(a, b);
	case CELL_TEXTS:
	case CELL_LABELS:
	case CELL_DEVICES:
	case CELL_METRICS:
	case CELL_BINS:
		return 0;
	default:
		return COMPARE(a->number, b->number);
	}
}

bool cell_is_textual(enum cell_type type)
{
	return type == CELL_TEXT || type == CELL_TEXTS || type == CELL_LABELS ||
	       type == CELL_DEVICES || type == CELL_METRICS || type == CELL_BINS;
}
