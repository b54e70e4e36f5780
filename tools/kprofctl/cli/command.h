/* What a command declares about itself. Parsing and --help both work from this. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct invocation;

/*
 * Flags may stand before the command's name, so a name that takes a value in one command must take
 * one in all. A command's own flag hides a filter of the same name.
 */
struct flag {
	const char *name;        /* without the dashes */
	const char *placeholder; /* NULL: it takes no value */
	const char *help;
};

enum command_filters {
	FILTERS_NONE,
	FILTERS_OF_SOURCES,
	FILTERS_ALL,
};

struct command {
	const char *name;
	const char *summary;     /* one short line, with no capital and no full stop */
	const char *description; /* lines of at most 80 columns, each with its newline */
	const char *examples;    /* likewise, indented by two spaces */
	/* As --help shows them. NULL: it takes none. Otherwise it needs at least one. */
	const char *operands;
	/* The first operand ends the flags, since the rest belongs to another program. */
	bool wraps_program;
	bool takes_format;
	/* It takes --fleet, --clickhouse, and the flags that go with that. */
	bool takes_clickhouse;
	/* A file is of no use to it, so --db is not offered. */
	bool needs_daemon;
	enum command_filters filters;
	const struct flag *flags;
	size_t flag_count;
	/* Reports. Whether stdout took everything is checked afterwards. */
	int (*run)(const struct invocation *invocation);
};
