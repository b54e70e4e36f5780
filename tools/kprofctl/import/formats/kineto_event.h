/* Holds one element of a PyTorch trace's traceEvents, whose fields come in any sequence. */
#pragma once

#include "proto/util/buffer.h"
#include "tools/kprofctl/import/formats/merged_ranks.h"
#include "tools/kprofctl/import/formats/nccl_kernel.h"
#include "tools/kprofctl/import/json/json_value.h"
#include "tools/kprofctl/import/spool/spool.h"

enum event_field {
	EVENT_PHASE,
	EVENT_CATEGORY,
	EVENT_NAME,
	EVENT_PID,
	EVENT_TID,
	EVENT_START,
	EVENT_DURATION,
	EVENT_DEVICE,
	EVENT_EXTERNAL_ID,
	EVENT_PADDLE_CORRELATION,
	EVENT_PADDLE_TID,
	EVENT_REGISTERS,
	EVENT_SHARED_BYTES,
/* Each optional column of a record follows as EVENT_<id>. */
#define EVENT_OF_COLUMN(id, tag, name, role, ...) COLUMN_IF_OPTIONAL(role, EVENT_##id, )
	RECORD_COLUMNS(EVENT_OF_COLUMN)
#undef EVENT_OF_COLUMN

	/* Only in kprofctl's exports. */
	EVENT_PROCESS,
	EVENT_TRUE_NAME,
	EVENT_TRUE_CATEGORY,
	EVENT_STATIC_SHARED_BYTES,

	EVENT_GRID, /* x; y and z follow */
	EVENT_BLOCK = EVENT_GRID + 3,
	EVENT_FIELD_COUNT = EVENT_BLOCK + 3
};

/* It starts zeroed, and is reused for one event after the other. */
struct kineto_event {
	/* Its phase or its category rules it out, so its other fields do not matter. */
	bool unwanted;
	const struct kineto_category *category;
	struct buffer category_name;
	bool has_label; /* in its pid */
	struct merged_label label;
	struct buffer name;
	struct buffer true_category; /* with its NUL */
	uint64_t values[EVENT_FIELD_COUNT];
	struct nccl_details nccl;
};

/* Returns the category as the file spells it. */
struct json_value kineto_event_category(const struct kineto_event *event);

/* Forgets the fields of the previous event. */
void kineto_event_begin(struct kineto_event *event);
void kineto_event_set(struct kineto_event *event, enum event_field field, struct json_value value);

/*
 * Converts the event to *record, and adds its signature to the spool. `position` is the event's
 * number in the file. Returns 1, a negative errno, or 0 if such events are not imported; they are
 * then counted in the spool's facts.
 */
int kineto_event_end(struct kineto_event *event, uint64_t position, struct spool *spool,
		     struct spool_record *record);
void kineto_event_release(struct kineto_event *event);

/*
 * If the event, whose record is `call`, is a call that waits for the GPU, adds it to the spool as
 * one. Returns 0 or a negative errno.
 */
int kineto_event_add_sync(const struct kineto_event *event, struct spool *spool,
			  struct spool_record call);
