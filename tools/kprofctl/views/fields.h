/*
 * The one definition of the columns that answers about records, groups and sources choose from. A
 * row is an array of cells indexed by field; a view picks the fields that a command shows.
 */
#pragma once

#include "proto/control.pb-c.h"
#include "tools/kprofctl/output/losses.h"

enum field {
	FIELD_KERNEL_ID,
	FIELD_NAME,
	FIELD_SHORT_NAME,
	FIELD_BASE,
	FIELD_KIND,
	FIELD_CATEGORY,
	FIELD_CLASS,
	FIELD_RANGE,

	FIELD_GPU,
	FIELD_GPU_UUID,
	FIELD_GPU_NAME,
	FIELD_STREAM,

	FIELD_GRID,
	FIELD_BLOCK,
	FIELD_REGISTERS,
	FIELD_SHARED,
	FIELD_STATIC_SHARED,
	FIELD_DYNAMIC_SHARED,

	FIELD_JOB,
	FIELD_RANK,
	FIELD_HOST,
	FIELD_PID,
	FIELD_UID,
	FIELD_PROGRAM,
	FIELD_LABELS,
	FIELD_IMPORTED,

	FIELD_DATE,
	FIELD_START,
	FIELD_DURATION,
	FIELD_ACTIVE_BLOCKS,
	FIELD_OCCUPANCY,
	FIELD_BYTES,
	FIELD_CORRELATION,
	FIELD_GRAPH,
	FIELD_THREAD,
	FIELD_DEPTH,
	FIELD_SELF,
	FIELD_METRICS,

	FIELD_MINUTE,
	FIELD_HOUR,
	FIELD_CALLS,
	FIELD_TOTAL,
	FIELD_PERCENT,
	FIELD_CATEGORY_PERCENT,
	FIELD_MIN,
	FIELD_AVERAGE,
	FIELD_MAX,
	FIELD_STDDEV,
	FIELD_P50,
	FIELD_P90,
	FIELD_P99,
	FIELD_HISTOGRAM,

	FIELD_STATE,
	FIELD_STATE_SINCE,
	FIELD_REASON,
	FIELD_CUPTI_VERSION,
	FIELD_DRIVER_VERSION,
	FIELD_DRIVER_RELEASE,
	FIELD_WARNINGS,
	FIELD_GPUS,
	FIELD_RECORDS,
	FIELD_RATE,
	FIELD_FIRST,
	FIELD_LAST,
	FIELD_LOSSES,
	FIELD_DONE = FIELD_LOSSES + LOSS_COLUMN_COUNT,
	FIELD_UNFINISHED,
	FIELD_DEVICE,
	FIELD_COUNT
};

extern const struct output_column field_columns[FIELD_COUNT];

struct row {
	struct cell cells[FIELD_COUNT];
	/* One for each extra column of the view. Borrowed. */
	const struct cell *extra;
};

/* Each sets the cells that the message speaks of, which borrow from it. NULL sets none. */
void row_set_kernel(struct row *row, const Kprof__Kernel *kernel);
void row_set_device(struct row *row, const Kprof__Device *device);
void row_set_shape(struct row *row, const Kprof__Shape *shape);
void row_set_source(struct row *row, const Kprof__Source *source);

/* As cell_compare. */
int row_compare(const struct row *a, const struct row *b, enum field field);
