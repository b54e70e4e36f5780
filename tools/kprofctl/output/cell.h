/*
 * Defines the columns of an answer and their values. Tables, JSON and CSV are all made from these.
 */
#pragma once

#include <math.h>

#include "proto/control.pb-c.h"
#include "proto/util/buffer.h"

enum cell_type {
	CELL_TEXT,
	CELL_KERNEL_ID,
	/* A number identifies something, such as a pid or a stream. */
	CELL_NUMBER,
	CELL_COUNT,
	CELL_DURATION,
	CELL_BYTES,
	CELL_BOOLEAN,
	/* These instants differ only in how much of them a table shows. */
	CELL_INSTANT,
	CELL_MINUTE,
	CELL_DATE,
	CELL_TIME_OF_DAY,
	/* The types from here on are reals. A percentage is from 0 to 100. */
	CELL_PERCENT,
	/* A share is from 0 to 1, and a table shows it as a percentage. */
	CELL_SHARE,
	CELL_RATE,
	CELL_RATIO,
	/* An amount is a metric's value, whose unit is not known. */
	CELL_AMOUNT,
	/* A change is a signed number of nanoseconds, shown as a whole number. */
	CELL_CHANGE,
	/* This is a percentage that is shown with its sign. */
	CELL_PERCENT_CHANGE,
	/* The types from here to CELL_BINS are lists. */
	CELL_DIMENSIONS, /* of uint32_t */
	CELL_TEXTS,      /* of char * */
	CELL_LABELS,     /* of Kprof__Label * */
	CELL_DEVICES,    /* of Kprof__Device * */
	CELL_METRICS,    /* of Kprof__Metric * */
	CELL_BINS,       /* of struct bin */
	/* This text is JSON already. It is for columns that only JSON shows. */
	CELL_JSON,
};

/* A bin counts the durations from `from_ns` to `to_ns`, both included. */
struct bin {
	uint64_t from_ns;
	uint64_t to_ns;
	uint64_t count;
};

/* A cell borrows its text or items. A struct of all zeros is an unknown value. */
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
	/*
	 * JSON and CSV use this name, and omit the column if it is NULL. JSON nests adjacent keys
	 * "a.x" and "a.y" in one object.
	 */
	const char *key;
	/* Tables print this unescaped, and omit the column if it is NULL. */
	const char *heading;
	enum cell_type type;
	/* A narrow terminal loses the column with the highest value first, and never one with 0. */
	unsigned dispensable;
	/* Its text is cut to this width before other columns are left out. 0 is the default. */
	unsigned readable_width;
	/* A table leaves it out while every row has the same value. */
	bool only_if_varied;
	/* A table leaves it out while every row has 0. */
	bool only_if_nonzero;
	/* A table shows it although no row has a value. */
	bool even_if_empty;
	/* If one such column varies and has no room, all of them go on a line under each row. */
	bool folds;
	/* JSON and CSV have it after the others, so that those of release 0.1.0 keep their places.
	 */
	bool comes_last;
};

/*
 * Gives the columns of JSON and CSV in their sequence, as `step` runs from 0 to 2 * count - 1. It
 * returns NULL for the steps that have none.
 */
static inline const struct output_column *output_column_at(const struct output_column *columns,
							   size_t count, size_t step)
{
	const struct output_column *column = &columns[step < count ? step : step - count];
	return column->key && column->comes_last == (step >= count) ? column : NULL;
}

static inline struct cell cell_number(uint64_t number)
{
	return (struct cell){.known = true, .number = number};
}

/* A value that is not finite, such as a share of nothing, gives an unknown cell. */
static inline struct cell cell_real(double real)
{
	return (struct cell){.known = isfinite(real), .real = real};
}

/* Returns a cell that borrows the text. If the text is NULL, the cell is unknown. */
static inline struct cell cell_text(const char *text)
{
	return (struct cell){.known = text != NULL, .text = text};
}

static inline struct cell cell_list(const void *items, size_t count)
{
	return (struct cell){.known = true, .items = items, .item_count = count};
}

/* Makes a cell of an optional number in a protobuf message. The message may be NULL. */
#define CELL_OF(message, field) \
	((message) && (message)->has_##field ? cell_number((message)->field) : (struct cell){0})

/* Appends the exact value of a known cell, with no escaping and no final NUL. */
void cell_format_exact(struct buffer *out, enum cell_type type, const struct cell *cell);

/* Appends a known cell for people: rounded, with its unit, in local time, and not escaped. */
void cell_format_readable(struct buffer *out, enum cell_type type, const struct cell *cell);

/*
 * Compares two cells as strcmp does, with unknown ones last. Lists other than dimensions are all
 * equal.
 */
int cell_compare(enum cell_type type, const struct cell *a, const struct cell *b);

/* Returns whether the type is text, which a table aligns to the left and may shorten. */
bool cell_is_textual(enum cell_type type);
