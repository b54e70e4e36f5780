/* Lays out the text of --help from the commands' own descriptions. */
#include "tools/kprofctl/cli/help.h"

#include <stdio.h>
#include <string.h>

#include "tools/kprofctl/cli/invocation.h"

#define HELP_WIDTH 80
#define HELP_INDENT 23

static void print_flag(const struct flag *flag)
{
	int used = printf("  --%s %s", flag->name, flag->placeholder ? flag->placeholder : "");
	if (used > HELP_INDENT - 1) {
		putchar('\n');
		used = 0;
	}
	for (const char *rest = flag->help; *rest; used = 0) {
		int length = (int)strlen(rest);
		if (length > HELP_WIDTH - HELP_INDENT) {
			const char *space = memrchr(rest, ' ', HELP_WIDTH - HELP_INDENT + 1);
			length = space ? (int)(space - rest) : length;
		}
		printf("%*s%.*s\n", HELP_INDENT - used, "", length, rest);
		rest += length + (rest[length] == ' ');
	}
}

void help_print_overview(const struct command *const *commands)
{
	puts("Usage: kprofctl COMMAND [FLAGS]\n\n"
	     "Asks what ran on the GPUs, and how long it took.\n\n"
	     "Commands:");
	for (; *commands; commands++)
		printf("  %-12s%s\n", (*commands)->name, (*commands)->summary);
	puts("\nFlags, before or after the command:");
	for (size_t i = 0; i < COMMON_FLAG_COUNT; i++)
		print_flag(&common_flags[i]);
	puts("\nIf none of them says where to ask, and no daemon runs here, ./kprof.db is used\n"
	     "(on a network file system, ./kprof.HOST.db).\n\n"
	     "Examples:\n"
	     "  kprofctl run -- python train.py\n"
	     "  kprofctl query --kernel gemm --since 1h\n"
	     "  kprofctl query --help");
}

static void print_filters(const struct command *command)
{
	puts("\nFilters (repeat one for alternatives; labels and times must all hold):");
	for (int key = 0; key < FILTER_KEY_COUNT; key++) {
		const struct filter_definition *filter = &filter_definitions[key];
		if (command_takes_filter(command, key))
			print_flag(&(struct flag){filter->name, filter->placeholder, filter->help});
	}
}

void help_print_command(const struct command *command)
{
	printf("Usage: kprofctl %s [FLAGS]", command->name);
	if (command->filters != FILTERS_NONE)
		printf(" [FILTERS]");
	if (command->operands)
		printf(" %s%s", command->wraps_program ? "-- " : "", command->operands);
	printf("\n\n%s\nFlags:\n", command->description);
	for (size_t i = 0; i < command->flag_count; i++)
		print_flag(&command->flags[i]);
	for (int i = 0; i < COMMON_HELP; i++)
		if (command_takes_common(command, i))
			print_flag(&common_flags[i]);
	if (command->filters != FILTERS_NONE)
		print_filters(command);
	printf("\nExamples:\n%s", command->examples);
}
