/* Describes a command. The parser, --help, the man page and the completions all follow from it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct invocation;

/*
 * Flags may stand before the command's name, so a name that takes a value in one command must take
 * one in all. A command's own flag hides a filter of the same name.
 */
struct flag {
	/* The name is given without its dashes. */
	const char *name;
	/* Help shows this in place of the value. It is NULL if the flag takes no value. */
	const char *placeholder;
	const char *help;
};

enum command_filters {
	FILTERS_NONE,
	FILTERS_OF_SOURCES,
	FILTERS_ALL,
};

struct command {
	const char *name;
	/* The summary is one short line, with no capital and no full stop. */
	const char *summary;
	/* The description is in lines of at most 80 columns, each with its newline. */
	const char *description;
	/* Each example is a line that is indented by two spaces and ends with a newline. */
	const char *examples;
	/* --help shows this text. If it is NULL no operand is allowed, else one is required. */
	const char *operands;
	/* The first operand ends the flags, since the rest belongs to another program. */
	bool wraps_program;
	bool takes_format;
	/* The command takes --fleet, --clickhouse and the flags that go with --clickhouse. */
	bool takes_clickhouse;
	/* The command works only with a running daemon, so help does not offer --db. */
	bool needs_daemon;
	enum command_filters filters;
	const struct flag *flags;
	size_t flag_count;
	/*
	 * Runs the command, reports any error and returns an exit status. main() checks afterwards
	 * that all output was written.
	 */
	int (*run)(const struct invocation *invocation);
};
