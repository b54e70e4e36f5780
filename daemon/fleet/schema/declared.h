/*
 * The tables and columns that tables.sql declares. That file is their only list: creating,
 * upgrading, expiring and clearing all go through it here.
 */
#pragma once

#include <stdbool.h>

#define DECLARED_NAME_BYTES 64

/* A part of a statement, to be printed with "%.*s". */
struct sql_span {
	int length;
	const char *text;
};

enum partitioning {
	/* Its rows never expire. */
	PARTITIONED_NOT,
	/* It has the columns `hourly` and `start_ns`, and expires with the minutes and hours. */
	PARTITIONED_BY_PERIOD,
	PARTITIONED_BY_ERA,
};

struct declared_table {
	/* It has no database. */
	char name[DECLARED_NAME_BYTES];
	/* What stands between the parentheses, and all that follows them. */
	struct sql_span columns;
	struct sql_span engine;
	enum partitioning partitioning;
	/* The statements that follow. */
	const char *rest;
};

struct declared_column {
	char name[DECLARED_NAME_BYTES];
	/* Its name, its type and its default. */
	struct sql_span definition;
	/* The table's engine clause names it, as a part of a key or as the version. */
	bool identifies_row;
};

/* Returns a position before the first table, in its plain or its replicated form. */
struct declared_table declared_tables(bool replicated);
/* Moves on to the next table. Returns false after the last. */
bool declared_next_table(struct declared_table *table);
/* Moves on to the table's next column, or from a zeroed one to its first. */
bool declared_next_column(const struct declared_table *table, struct declared_column *column);
/* Returns the plain form of a table, which must be declared. */
struct declared_table declared_find_table(const char *name);
bool declared_has_column(const struct declared_table *table, const char *name);
