/* Output columns and their values. Every format renders from these. */
#pragma once

#include <math.h>

#include "proto/control.pb-c.h"
#include "proto/util/buffer.h"

enum cell_type {
	CELL_TEXT,
	CELL_KERNEL_ID,
	CELL_NUMBER, /* names something: a pid, a stream */
	CELL_COUNT,
	CELL_DURATION,
	CELL_BYTES,
	CELL_BOOLEAN,
	/* Instants, which differ only in how much of them a table shows. */
	CELL_INSTANT,
	CELL_MINUTE,
	CELL_DATE,
	CELL_TIME_OF_DAY,
	/* Reals. */
	CELL_PERCENT, /* 0 to 100 */
	CELL_SHARE,   /* 0 to 1; a table shows a percentage */
	CELL_RATE,
	CELL_RATIO,
	CELL_AMOUNT,         /* of a metric, whose unit is not known */
	CELL_CHANGE,         /* nanoseconds more or less; shown as a whole number */
	CELL_PERCENT_CHANGE, /* likewise with a sign */
	/* Lists. */
	CELL_DIMENSIONS, /* of uint32_t */
	CELL_TEXTS,      /* of char * */
	CELL_LABELS,     /* of Kprof__Label * */
	CELL_DEVICES,    /* of Kprof__Device * */
	CELL_METRICS,    /* of Kprof__Metric * */
	CELL_BINS,       /* of struct bin */
	CELL_JSON,       /* a text that is JSON already, for columns that only JSON shows */
};

/* How many durations lie from one value to another, both included. */
struct bin {
	uint64_t from_ns;
	uint64_t to_ns;
	uint64_t count;
};

/* All zeros is "not known". Borrows its text or items. */
struct cell {
	bool known;
	/* A table cuts the end off a kernel's name, and marks equal texts whose ids differ. */
	bool has_kernel_id;
	union {
		const char *text;
		uint64_t number;
		double real;
		const void *items;
	};
	union {
		uint64_t kernel_id;
		size_t item_count;
	};
};

struct output_column {
	/* In JSON and CSV; NULL leaves it to tables. JSON nests adjacent "a.x" and "a.y". */
	const char *key;
	/* In tables; NULL leaves it to JSON and CSV. It is not escaped there. */
	const char *heading;
	enum cell_type type;
	/* In a terminal that is too narrow the highest goes first, and 0 never. */
	unsigned dispensable;
	/* How short its words may get before other columns are left out; 0 is the usual. */
	unsigned readable_width;
	/* A table leaves it out while every row has the same value. */
	bool only_if_varied;
	/* A table leaves it out while every row has 0. */
	bool only_if_nonzero;
	/* A table shows it although no row has a value. */
	bool even_if_empty;
	/* If one such column varies and has no room, all of them go on a line under each row. */
	bool folds;
};

static inline struct cell cell_number(uint64_t number)
{
	return (struct cell){.known = true, .number = number};
}

/* What is not finite, such as a share of nothing, is not known. */
static inline struct cell cell_real(double real)
{
	return (struct cell){.known = isfinite(real), .real = real};
}

/* NULL is not known. */
static inline struct cell cell_text(const char *text)
{
	return (struct cell){.known = text != NULL, .text = text};
}

static inline struct cell cell_list(const void *items, size_t count)
{
	return (struct cell){.known = true, .items = items, .item_count = count};
}

/* An optional number of a protobuf message, which may itself be NULL. */
#define CELL_OF(message, field) \
	((message) && (message)->has_##field ? cell_number((message)->field) : (struct cell){0})

/* The exact value of a known cell, neither escaped nor ended by a NUL. */
void cell_format_exact(struct buffer *out, enum cell_type type, const struct cell *cell);
/* Likewise, but rounded, with its unit and in local time. */
void cell_format_readable(struct buffer *out, enum cell_type type, const struct cell *cell);
/* Ascending, with what is not known last. Lists other than dimensions are all equal. */
int cell_compare(enum cell_type type, const struct cell *a, const struct cell *b);
/* Whether it is words, which a table sets to the left and may shorten. */
bool cell_is_wordy(enum cell_type type);
