/* Defines the record that a reader puts in the spool, and the row that comes out. */
#pragma once

#include "proto/model/records.h"

/* Numbers from here on tell processes apart, but are no pids. */
#define PROCESS_UNNUMBERED (UINT32_C(1) << 31)
#define PROCESS_UNKNOWN UINT32_MAX

/* Numbers from here on tell threads apart, but are not thread ids. */
#define THREAD_UNNUMBERED (UINT64_C(1) << 63)
#define DEVICE_UNKNOWN UINT16_MAX
/* A range has this for a device if it covers the launch calls of all threads of its process. */
#define DEVICE_OF_PROCESS_RANGE (UINT16_MAX - 1)

/* Unsigned 64-bit fields may be VALUE_UNKNOWN. There is no padding. */
struct spool_record {
	int64_t start_ns;     /* from the file's origin */
	uint64_t duration_ns; /* unknown: the times are invalid */
	uint64_t signature;   /* from spool_signature */
	uint64_t lane;        /* the stream of a GPU record, or else the thread */
	/* There is a field for each DETAIL column, under its name: correlation, bytes and so on. */
#define SPOOL_DETAIL(id, tag, name, role, ...) COLUMN_IF_DETAIL(role, uint64_t name;)
	RECORD_COLUMNS(SPOOL_DETAIL)
#undef SPOOL_DETAIL
	uint64_t order;          /* of two ranges with the same times, the lower is the outer */
	uint64_t signature_hash; /* unlike the number, it is the same in every file */
	uint32_t process;
	uint16_t device;
	uint16_t kind;
};

/* Makes all DETAIL columns of the record unknown. */
static inline void spool_record_clear_details(struct spool_record *record)
{
#define CLEAR(id, tag, name, role, ...) COLUMN_IF_DETAIL(role, record->name = VALUE_UNKNOWN;)
	RECORD_COLUMNS(CLEAR)
#undef CLEAR
}

struct spool_row {
	uint32_t process;
	Kprof__Kind kind;
	/* The record cannot be stored, and is only counted. */
	bool lost;
	/* The range covers all threads of its process, and so gets no depth. */
	bool of_process;
	Kprof__LossCause cause;
	/* COLUMN_SHAPE holds the signature. */
	uint64_t values[COLUMN_COUNT];
};

/* Receives rows. If `take` returns a negative errno, its caller stops and returns that. */
struct row_sink {
	int (*take)(void *context, const struct spool_row *row);
	void *context;
};

/* In a comparison function, returns -1 or 1 if the two values differ. */
#define RETURN_IF_UNEQUAL(a, b)                    \
	do {                                       \
		if ((a) != (b))                    \
			return (a) < (b) ? -1 : 1; \
	} while (0)
