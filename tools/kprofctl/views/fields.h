/*
 * The one definition of the columns that answers about records, groups and sources choose from. A
 * row is an array of cells indexed by field; a view picks the fields that a command shows.
 */
#pragma once

#include "proto/control.pb-c.h"
#include "proto/model/columns.h"
#include "proto/wire/job.h"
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

	FIELD_GRID,
	FIELD_BLOCK,
	FIELD_REGISTERS,
	FIELD_SHARED,
	FIELD_STATIC_SHARED,
	FIELD_DYNAMIC_SHARED,

	FIELD_JOB,
	FIELD_NAMESPACE,
	FIELD_ARRAY_JOB,
	FIELD_ARRAY_TASK,
	FIELD_RANK,
	FIELD_HOST,
	FIELD_PID,
	FIELD_UID,
	FIELD_USER,
	FIELD_PROGRAM,
	FIELD_LABELS,
	FIELD_IMPORTED,

	FIELD_DATE,
	FIELD_START,
	FIELD_DURATION,
	FIELD_ACTIVE_BLOCKS,
	FIELD_OCCUPANCY,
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

	/* Each optional column of a record follows as FIELD_<id>. */
#define FIELD_OF_COLUMN(id, tag, name, role, ...) COLUMN_IF_OPTIONAL(role, FIELD_##id, )
	RECORD_COLUMNS(FIELD_OF_COLUMN)
#undef FIELD_OF_COLUMN
	FIELD_COUNT
};

extern const struct output_column field_columns[FIELD_COUNT];

/* Returns the column for a count of a kind's records. No format shows that of a derived kind. */
struct output_column field_of_kind_count(Kprof__Kind kind);

struct row {
	struct cell cells[FIELD_COUNT];
	/* This borrowed array has a cell for each extra column of the view. */
	const struct cell *extra;
};

/*
 * Each row_set function sets the cells that its message describes. The cells borrow from the
 * message. A NULL message leaves the row as it is.
 */
void row_set_kernel(struct row *row, const Kprof__Kernel *kernel);
void row_set_device(struct row *row, const Kprof__Device *device);
void row_set_shape(struct row *row, const Kprof__Shape *shape);
void row_set_source(struct row *row, const Kprof__Source *source);
void row_set_job(struct row *row, struct job job);
/* Sets the uid, and the user's name on this machine, or else the uid as text. */
void row_set_user(struct row *row, uint32_t uid);
/* Sets the cells of the optional columns of a record. */
void row_set_optional_columns(struct row *row, const Kprof__Record *record);

/* Compares one field of two rows, like strcmp. Jobs of one name are compared by their namespace. */
int row_compare(const struct row *a, const struct row *b, enum field field);
