/* A parsed command line. */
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
	size_t flag; /* an index into the command's flags */
	const char *value;
};

/* Its text is borrowed from argv. */
struct invocation {
	const struct command *command; /* NULL only with help or version */
	bool help;
	bool version;
	uint64_t now_ns; /* what relative times count back from */
	const char *dir;
	const char *db;
	const char *clickhouse;
	const char *clickhouse_credentials;
	const char *clickhouse_ca;
	enum format format;
	/* The common flags as given: "" for one that takes no value, NULL if it was not given. */
	const char *common[COMMON_FLAG_COUNT];
	struct filter_list filters;
	struct flag_use *uses; /* the command's own flags, in the order given */
	size_t use_count;
	char **operands; /* ends with NULL */
	size_t operand_count;
};

/*
 * `commands` ends with NULL, and so does `words`, which is argv without the program. The caller
 * releases *invocation, also after a failure. Reports.
 */
int invocation_parse(const struct command *const *commands, char *const *words, uint64_t now_ns,
		     struct invocation *invocation);
void invocation_release(struct invocation *invocation);

/* The last value of the command's flag with that index: "" if it takes none, NULL if not given. */
const char *invocation_flag(const struct invocation *invocation, size_t flag);
/* The value of a flag that is a number from 1, or "all" for UINT64_MAX. Left alone if not given. */
int invocation_limit(const struct invocation *invocation, size_t flag, uint64_t *limit);
/* Likewise for a flag such as 5% or 0.5%. */
int invocation_percent(const struct invocation *invocation, size_t flag, double *percent);

bool command_takes_common(const struct command *command, enum common_flag flag);
bool command_takes_filter(const struct command *command, enum filter_key key);
