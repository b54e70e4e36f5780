/*
 * Parses the command line in two passes, since flags may stand before the command's name. The first
 * pass only finds the command. The second reads every flag and operand against that command's
 * description, and suggests a correction for a word that it does not know.
 */
#include "tools/kprofctl/cli/invocation.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/suggest.h"
#include "proto/util/text.h"
#include "tools/kprofctl/output/report.h"

#define FLAG_NAME_BYTES 64

const struct flag common_flags[COMMON_FLAG_COUNT] = {
	[COMMON_DIR] = {"dir", "DIR",
			"a daemon's socket folder (default: KPROF_DIR or /run/kprof)"},
	[COMMON_DB] = {"db", "FILE", "a database file, in place of a running daemon"},
	[COMMON_FLEET] = {"fleet", NULL, "ask about all nodes, through the daemon's ClickHouse"},
	[COMMON_CLICKHOUSE] = {"clickhouse", "URL",
			       "a fleet's server, in place of a running daemon"},
	[COMMON_CLICKHOUSE_CREDENTIALS] = {"clickhouse-credentials", "FILE",
					   "a file that holds USER:PASSWORD for that server"},
	[COMMON_CLICKHOUSE_CA] = {"clickhouse-ca", "FILE",
				  "certificates to trust for it, in place of the system's"},
	[COMMON_FORMAT] = {"format", "FORMAT", "table (the default), json or csv"},
	[COMMON_HELP] = {"help", NULL, "show help"},
	[COMMON_VERSION] = {"version", NULL, "show the version"},
};

static const char *const format_names[FORMAT_COUNT] = {
	[FORMAT_TABLE] = "table",
	[FORMAT_JSON] = "json",
	[FORMAT_CSV] = "csv",
};

/* What other tools call our commands and flags. These are only suggested, never accepted. */
struct synonym {
	const char *theirs;
	const char *ours;
};

static const struct synonym command_synonyms[] = {
	{"ls", "status"},    {"list", "status"},  {"ps", "status"},  {"report", "query"},
	{"stats", "query"},  {"compare", "diff"}, {"record", "run"}, {"profile", "run"},
	{"delete", "clear"}, {"rm", "clear"},     {NULL, NULL},
};

static const struct synonym flag_synonyms[] = {
	{"json", "format"}, {"csv", "format"}, {"n", "limit"},     {"top", "limit"},
	{"from", "since"},  {"to", "until"},   {"name", "kernel"}, {"device", "gpu"},
	{"group-by", "by"}, {"order", "sort"}, {NULL, NULL},
};

static const char *in_our_words(const struct synonym *synonyms, const char *word)
{
	while (synonyms->theirs && strcmp(synonyms->theirs, word) != 0)
		synonyms++;
	return synonyms->ours ?: word;
}

/* One flag as it was typed. */
struct typed_flag {
	const char *word;
	char name[FLAG_NAME_BYTES];
	const char *value; /* what follows "=", or NULL */
};

static bool is_flag(const char *word)
{
	return word[0] == '-' && word[1] != '\0';
}

/* Returns the name that a one-letter flag stands for, or NULL. */
static const char *long_name(const char *word)
{
	if (strcmp(word, "-o") == 0)
		return "output";
	return strcmp(word, "-h") == 0 ? "help" : NULL;
}

static struct typed_flag split_flag(const char *word)
{
	struct typed_flag typed = {.word = word};
	const char *name = long_name(word) ?: word + (word[1] == '-' ? 2 : 1);
	size_t length = strcspn(name, "=");
	snprintf(typed.name, sizeof(typed.name), "%.*s", (int)length, name);
	typed.value = name[length] ? name + length + 1 : NULL;
	return typed;
}

static const struct flag *find_flag(const struct flag *flags, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (strcmp(flags[i].name, name) == 0)
			return &flags[i];
	return NULL;
}

static const struct command *find_command(const struct command *const *commands, const char *name)
{
	while (*commands && strcmp((*commands)->name, name) != 0)
		commands++;
	return *commands;
}

bool command_takes_common(const struct command *command, enum common_flag flag)
{
	if (flag >= COMMON_FLEET && flag <= COMMON_CLICKHOUSE_CA)
		return command->takes_clickhouse;
	if (flag == COMMON_DB)
		return !command->needs_daemon;
	return flag != COMMON_FORMAT || command->takes_format;
}

bool command_takes_filter(const struct command *command, enum filter_key key)
{
	return command->filters == FILTERS_ALL ||
	       (command->filters == FILTERS_OF_SOURCES &&
		filter_definitions[key].scope == FILTER_SCOPE_SOURCE);
}

static void suggest_flags(struct suggestion *suggestion, const struct command *command)
{
	for (size_t i = 0; i < command->flag_count; i++)
		suggestion_consider(suggestion, command->flags[i].name);
	for (int key = 0; key < FILTER_KEY_COUNT; key++)
		if (command_takes_filter(command, key))
			suggestion_consider(suggestion, filter_definitions[key].name);
	for (size_t i = 0; i < COMMON_FLAG_COUNT; i++)
		if (command_takes_common(command, i))
			suggestion_consider(suggestion, common_flags[i].name);
}

/* Returns how many words a flag takes up, or 0 if no command has that flag. */
static int count_flag_words(const struct command *const *commands, const struct typed_flag *typed)
{
	const struct flag *flag = find_flag(common_flags, COMMON_FLAG_COUNT, typed->name);
	for (; *commands && !flag; commands++)
		flag = find_flag((*commands)->flags, (*commands)->flag_count, typed->name);
	if (!flag && filter_find(typed->name) < 0)
		return 0;
	return typed->value || (flag && !flag->placeholder) ? 1 : 2;
}

static int refuse_early_flag(const struct command *const *commands, const struct typed_flag *typed)
{
	struct suggestion suggestion = {.typed = in_our_words(flag_synonyms, typed->name)};
	for (; *commands; commands++)
		suggest_flags(&suggestion, *commands);
	return report_usage("there is no flag %s%s", typed->word,
			    suggestion.best ? suggestion_text(&suggestion, "--")
					    : "; see 'kprofctl --help'");
}

static int refuse_command(const struct command *const *commands, const char *name)
{
	struct suggestion suggestion = {.typed = in_our_words(command_synonyms, name)};
	for (; *commands; commands++)
		suggestion_consider(&suggestion, (*commands)->name);
	return report_usage("there is no command '%s'%s", name,
			    suggestion.best ? suggestion_text(&suggestion, "")
					    : "; 'kprofctl --help' lists them");
}

/* Sets the command, if one is named, and *place to the index of its name. */
static int choose_command(const struct command *const *commands, char *const *words,
			  struct invocation *invocation, size_t *place)
{
	size_t i = 0;
	while (words[i] && is_flag(words[i])) {
		struct typed_flag typed = split_flag(words[i]);
		int count = count_flag_words(commands, &typed);
		if (count == 0)
			return refuse_early_flag(commands, &typed);
		invocation->help |= strcmp(typed.name, common_flags[COMMON_HELP].name) == 0;
		invocation->version |= strcmp(typed.name, common_flags[COMMON_VERSION].name) == 0;
		i += words[i + 1] ? (size_t)count : 1;
	}
	if (words[i] && strcmp(words[i], "help") == 0) {
		invocation->help = true;
		i++;
	}
	*place = i;
	if (!words[i] && !invocation->help && !invocation->version)
		return report_usage("a command is missing; 'kprofctl --help' lists them");
	if (!words[i])
		return STATUS_OK;
	invocation->command = find_command(commands, words[i]);
	return invocation->command ? STATUS_OK : refuse_command(commands, words[i]);
}

static int refuse_flag(const struct command *command, const struct typed_flag *typed)
{
	if (command->filters == FILTERS_OF_SOURCES && filter_find(typed->name) >= 0 &&
	    typed->word[1] == '-')
		return report_usage("%s works on whole sources, so it cannot take --%s; "
				    "'kprofctl %s --help' lists its filters",
				    command->name, typed->name, command->name);
	struct suggestion suggestion = {.typed = in_our_words(flag_synonyms, typed->name)};
	suggest_flags(&suggestion, command);
	if (suggestion.best)
		return report_usage("%s has no flag %s%s", command->name, typed->word,
				    suggestion_text(&suggestion, "--"));
	return report_usage("%s has no flag %s; see 'kprofctl %s --help'", command->name,
			    typed->word, command->name);
}

static int set_format(struct invocation *invocation, const char *name)
{
	for (int format = 0; format < FORMAT_COUNT; format++) {
		if (strcmp(name, format_names[format]) == 0) {
			invocation->format = format;
			return STATUS_OK;
		}
	}
	return report_usage("--format: '%s' is not table, json or csv", name);
}

static int set_common(struct invocation *invocation, enum common_flag flag, const char *value)
{
	if (common_flags[flag].placeholder && !*value)
		return report_usage("--%s needs a value that is not empty",
				    common_flags[flag].name);
	invocation->common[flag] = value;
	if (flag == COMMON_FORMAT)
		return set_format(invocation, value);
	if (flag == COMMON_DIR)
		invocation->dir = value;
	if (flag == COMMON_DB)
		invocation->db = value;
	if (flag == COMMON_CLICKHOUSE)
		invocation->clickhouse = value;
	if (flag == COMMON_CLICKHOUSE_CREDENTIALS)
		invocation->clickhouse_credentials = value;
	if (flag == COMMON_CLICKHOUSE_CA)
		invocation->clickhouse_ca = value;
	invocation->help |= flag == COMMON_HELP;
	invocation->version |= flag == COMMON_VERSION;
	return STATUS_OK;
}

/* Reads the flag at words[*index], and moves the index to its value if that is the next word. */
static int take_flag(struct invocation *invocation, char *const *words, size_t *index)
{
	const struct command *command = invocation->command;
	struct typed_flag typed = split_flag(words[*index]);
	const struct flag *own = find_flag(command->flags, command->flag_count, typed.name);
	const struct flag *flag =
		own ? own : find_flag(common_flags, COMMON_FLAG_COUNT, typed.name);
	if (flag == &common_flags[COMMON_FORMAT] && !command->takes_format)
		flag = NULL;
	int key = filter_find(typed.name);
	bool well_dashed = typed.word[1] == '-' || long_name(typed.word);
	if (!well_dashed || (!flag && (key < 0 || !command_takes_filter(command, key))))
		return refuse_flag(command, &typed);

	const char *value = typed.value;
	if (flag && !flag->placeholder) {
		if (value)
			return report_usage("--%s takes no value", typed.name);
		value = "";
	} else if (!value) {
		value = words[++*index];
		/* "--job --all" is a forgotten value; "--job=--all" is a strange name. */
		if (!value || strncmp(value, "--", 2) == 0)
			return report_usage("--%s needs a value", typed.name);
	}

	if (!flag)
		return filter_list_add(&invocation->filters, key, value, invocation->now_ns);
	if (!own)
		return set_common(invocation, (enum common_flag)(flag - common_flags), value);
	invocation->uses[invocation->use_count++] =
		(struct flag_use){.flag = (size_t)(own - command->flags), .value = value};
	return STATUS_OK;
}

static int take_words(struct invocation *invocation, char *const *words, size_t command_place)
{
	bool flags_ended = false;
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && words[i]; i++) {
		if (i == command_place)
			continue;
		if (flags_ended || !is_flag(words[i])) {
			invocation->operands[invocation->operand_count++] = words[i];
			flags_ended |= invocation->command->wraps_program;
		} else if (strcmp(words[i], "--") == 0) {
			flags_ended = true;
		} else {
			status = take_flag(invocation, words, &i);
		}
	}
	return status;
}

static int check_whole(const struct invocation *invocation)
{
	const struct command *command = invocation->command;
	if (invocation->dir && invocation->db)
		return report_usage("give either --dir or --db, not both");
	if ((invocation->clickhouse || invocation->common[COMMON_FLEET]) &&
	    !command->takes_clickhouse)
		return report_usage("%s works on one node, so it cannot take --%s", command->name,
				    invocation->clickhouse ? "clickhouse" : "fleet");
	if (invocation->common[COMMON_FLEET] && invocation->db)
		return report_usage("--fleet asks ClickHouse, so it cannot take --db");
	if (invocation->clickhouse && (invocation->dir || invocation->db))
		return report_usage(
			"--clickhouse needs no daemon and no file, so give neither --dir nor --db");
	if (!invocation->clickhouse &&
	    (invocation->clickhouse_credentials || invocation->clickhouse_ca))
		return report_usage(
			"--clickhouse-credentials and --clickhouse-ca need --clickhouse URL");
	if (command->operands && invocation->operand_count == 0)
		return report_usage("%s needs %s; see 'kprofctl %s --help'", command->name,
				    command->operands, command->name);
	if (!command->operands && invocation->operand_count > 0)
		return report_usage("%s takes only flags, and '%s' is not one; "
				    "see 'kprofctl %s --help'",
				    command->name, invocation->operands[0], command->name);
	return STATUS_OK;
}

int invocation_parse(const struct command *const *commands, char *const *words, uint64_t now_ns,
		     struct invocation *invocation)
{
	*invocation = (struct invocation){.now_ns = now_ns};
	size_t command_place = 0;
	int status = choose_command(commands, words, invocation, &command_place);
	if (status != STATUS_OK || !invocation->command || invocation->help || invocation->version)
		return status;

	size_t count = 0;
	while (words[count])
		count++;
	invocation->uses = calloc(count + 1, sizeof(*invocation->uses));
	invocation->operands = calloc(count + 1, sizeof(*invocation->operands));
	if (!invocation->uses || !invocation->operands)
		return report_no_memory();

	status = take_words(invocation, words, command_place);
	if (status != STATUS_OK || invocation->help || invocation->version)
		return status;
	return check_whole(invocation);
}

void invocation_release(struct invocation *invocation)
{
	filter_list_release(&invocation->filters);
	free(invocation->uses);
	free(invocation->operands);
	*invocation = (struct invocation){0};
}

const char *invocation_flag(const struct invocation *invocation, size_t flag)
{
	for (size_t i = invocation->use_count; i > 0; i--)
		if (invocation->uses[i - 1].flag == flag)
			return invocation->uses[i - 1].value;
	return NULL;
}

/* The % sign is required, since 0.05 could mean 5% or 0.05%. */
int invocation_percent(const struct invocation *invocation, size_t flag, double *percent)
{
	const char *text = invocation_flag(invocation, flag);
	if (!text)
		return STATUS_OK;
	char *end;
	*percent = strtod(text, &end);
	if (end == text || end != text + strspn(text, "0123456789.") || strcmp(end, "%") != 0)
		return report_usage("--%s: '%s' is not a percentage such as 5%% or 0.5%%",
				    invocation->command->flags[flag].name, text);
	return STATUS_OK;
}

int invocation_limit(const struct invocation *invocation, size_t flag, uint64_t *limit)
{
	const char *text = invocation_flag(invocation, flag);
	if (!text)
		return STATUS_OK;
	if (strcmp(text, "all") == 0)
		*limit = UINT64_MAX;
	else if (text_parse_unsigned(text, UINT64_MAX, limit) < 0 || *limit == 0)
		return report_usage("--%s: '%s' is neither a number from 1 nor 'all'",
				    invocation->command->flags[flag].name, text);
	return STATUS_OK;
}
