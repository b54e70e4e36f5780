/* Parses kprofctl's command line, and gives commands the values of their flags. */
#pragma once

#include "tools/kprofctl/cli/command.h"
#include "tools/kprofctl/cli/filter_list.h"
#include "tools/kprofctl/output/format.h"

enum common_flag {
	COMMON_DIR,
	COMMON_DB,
	COMMON_FLEET,
	COMMON_CLICKHOUSE,
	COMMON_CLICKHOUSE_CREDENTIALS,
	COMMON_CLICKHOUSE_CA,
	COMMON_FORMAT,
	COMMON_HELP,
	COMMON_VERSION,
	COMMON_FLAG_COUNT
};

extern const struct flag common_flags[COMMON_FLAG_COUNT];

struct flag_use {
	/* This is an index into the command's flags. */
	size_t flag;
	const char *value;
};

/* A parsed command line. All its text is borrowed from argv. */
struct invocation {
	/* The command is NULL only if `help` or `version` is set. */
	const struct command *command;
	bool help;
	bool version;
	/* Relative times count back from this instant. */
	uint64_t now_ns;
	const char *dir;
	const char *db;
	const char *clickhouse;
	const char *clickhouse_credentials;
	const char *clickhouse_ca;
	enum format format;
	/* Each common flag has its value here, "" if it takes none, or NULL if it is absent. */
	const char *common[COMMON_FLAG_COUNT];
	struct filter_list filters;
	/* These are the command's own flags, as they came on the command line. */
	struct flag_use *uses;
	size_t use_count;
	/* The list of operands ends with NULL. */
	char **operands;
	size_t operand_count;
};

/*
 * Parses `words`, which is argv without the program. Both `commands` and `words` end with NULL. The
 * caller releases *invocation, also after a failure. Reports any error and returns an exit status.
 */
int invocation_parse(const struct command *const *commands, char *const *words, uint64_t now_ns,
		     struct invocation *invocation);
void invocation_release(struct invocation *invocation);

/*
 * Returns the last value of the command's flag with that index. That is "" for a flag that takes no
 * value, and NULL if the flag was not given.
 */
const char *invocation_flag(const struct invocation *invocation, size_t flag);

/*
 * Reads a flag whose value is a number from 1, or "all" for UINT64_MAX. *limit is unchanged if the
 * flag was not given. Reports any error and returns an exit status.
 */
int invocation_limit(const struct invocation *invocation, size_t flag, uint64_t *limit);

/*
 * Reads a flag whose value is a percentage such as 5% or 0.5%. *percent is unchanged if the flag
 * was not given. Reports any error and returns an exit status.
 */
int invocation_percent(const struct invocation *invocation, size_t flag, double *percent);

bool command_takes_common(const struct command *command, enum common_flag flag);
bool command_takes_filter(const struct command *command, enum filter_key key);
