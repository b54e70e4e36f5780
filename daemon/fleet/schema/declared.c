/* Cuts the statements of tables.sql into names, columns and engines. */
#include "daemon/fleet/schema/declared.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#define BEFORE_NAME " kprof."
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_"

/* The build makes these of tables.sql and replicated.sql, less their comments. */
static const char plain_statements[] = {
#include "tables.inc"
	0};
static const char replicated_statements[] = {
#include "replicated.inc"
	0};

/* Returns the first of `stops` that is not inside parentheses or quotes. */
static const char *find_outside(const char *text, const char *stops)
{
	bool quoted = false;
	for (int depth = 0; quoted || depth > 0 || !strchr(stops, *text); text++) {
		assert(*text);
		quoted ^= *text == '\'';
		if (!quoted)
			depth += (*text == '(') - (*text == ')');
	}
	return text;
}

static void copy_name(char name[DECLARED_NAME_BYTES], const char *text)
{
	snprintf(name, DECLARED_NAME_BYTES, "%.*s", (int)strspn(text, NAME_CHARACTERS), text);
}

/* Returns whether the span has these words, and not only as a part of a longer name. */
static bool span_has(struct sql_span span, const char *words)
{
	size_t length = strlen(words);
	for (const char *at = span.text; (at = strstr(at, words)) && at < span.text + span.length;
	     at++)
		if (!strchr(NAME_CHARACTERS, at[-1]) && !strchr(NAME_CHARACTERS, at[length]))
			return true;
	return false;
}

struct declared_table declared_tables(bool replicated)
{
	return (struct declared_table){.rest = replicated ? replicated_statements
							  : plain_statements};
}

bool declared_next_table(struct declared_table *table)
{
	const char *name = strstr(table->rest, BEFORE_NAME);
	if (!name)
		return false;
	copy_name(table->name, name + strlen(BEFORE_NAME));
	const char *columns = find_outside(name, "(") + 1;
	const char *engine = find_outside(columns, ")") + 1;
	table->rest = find_outside(engine, ";");
	table->columns = (struct sql_span){(int)(engine - 1 - columns), columns};
	table->engine = (struct sql_span){(int)(table->rest - engine), engine};

	table->partitioning = PARTITIONED_NOT;
	if (span_has(table->engine, "PARTITION BY (hourly"))
		table->partitioning = PARTITIONED_BY_PERIOD;
	else if (span_has(table->engine, "PARTITION BY era"))
		table->partitioning = PARTITIONED_BY_ERA;
	/* A table with other partitions would never expire. */
	assert(span_has(table->engine, "PARTITION BY") == (table->partitioning != PARTITIONED_NOT));
	return true;
}

bool declared_next_column(const struct declared_table *table, struct declared_column *column)
{
	const char *start = table->columns.text;
	if (column->definition.text)
		start = column->definition.text + column->definition.length + 1;
	if (start > table->columns.text + table->columns.length)
		return false;
	start += strspn(start, " \n");
	copy_name(column->name, start);
	column->definition = (struct sql_span){(int)(find_outside(start, ",)") - start), start};
	column->identifies_row = span_has(table->engine, column->name);
	return true;
}

struct declared_table declared_find_table(const char *name)
{
	struct declared_table table = declared_tables(false);
	while (declared_next_table(&table) && strcmp(table.name, name) != 0)
		continue;
	assert(strcmp(table.name, name) == 0);
	return table;
}

bool declared_has_column(const struct declared_table *table, const char *name)
{
	for (struct declared_column column = {0}; declared_next_column(table, &column);)
		if (strcmp(column.name, name) == 0)
			return true;
	return false;
}
