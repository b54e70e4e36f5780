/* Generates kprofctl(1) from the same table of commands and flags as --help. */
#include "tools/kprofctl/cli/invocation.h"
#include "tools/kprofctl/command_list.h"
#include "tools/manual/manual.h"

static void write_text(FILE *out, const char *text)
{
	for (const char *c = text; *c; c++) {
		if ((c == text || c[-1] == '\n') && (*c == '.' || *c == '\''))
			fputs("\\&", out);
		if (*c == '-')
			fputs("\\-", out);
		else if (*c == '\\')
			fputs("\\e", out);
		else if (*c == '\'')
			fputs("\\(aq", out);
		else
			fputc(*c, out);
	}
}

static void write_flag(FILE *out, const struct flag *flag)
{
	fputs(".TP\n\\fB\\-\\-", out);
	write_text(out, flag->name);
	fprintf(out, "\\fR \\fI%s\\fR\n", flag->placeholder ? flag->placeholder : "");
	write_text(out, flag->help);
	fputc('\n', out);
}

static void write_filters(FILE *out, enum filter_scope scope)
{
	for (int key = 0; key < FILTER_KEY_COUNT; key++) {
		const struct filter_definition *filter = &filter_definitions[key];
		if (filter->scope == scope)
			write_flag(out,
				   &(struct flag){filter->name, filter->placeholder, filter->help});
	}
}

static void write_command(FILE *out, const struct command *command)
{
	static const char *const filters[] = {[FILTERS_NONE] = "",
					      [FILTERS_OF_SOURCES] = " [SOURCE FILTERS]",
					      [FILTERS_ALL] = " [FILTERS]"};
	fprintf(out, ".SS \"%s%s %s", command->name, filters[command->filters],
		command->wraps_program ? "\\-\\- " : "");
	write_text(out, command->operands ? command->operands : "");
	fputs("\"\n", out);
	write_text(out, command->description);
	for (size_t i = 0; i < command->flag_count; i++)
		write_flag(out, &command->flags[i]);
	fputs(".PP\n.EX\n", out);
	write_text(out, command->examples);
	fputs(".EE\n", out);
}

void man_page_write(FILE *out)
{
	fputs(".TH KPROFCTL 1 \"\" \"kprof " KPROF_VERSION_TEXT "\"\n.nh\n.ad l\n"
	      ".SH NAME\nkprofctl \\- ask what ran on the GPUs, and how long it took\n"
	      ".SH SYNOPSIS\n.B kprofctl\n.I COMMAND\n.RI [ FLAGS ]\n"
	      ".SH DESCRIPTION\n.B kprofctl\nasks\n.BR kprofd (8).\n"
	      "If none is named, and none runs on this machine, it uses\n.IR ./kprof.db .\n"
	      "Flags may stand before or after the command. Not every command takes all of\nthese: "
	      "its own \\-\\-help lists those that it does.\n",
	      out);
	for (size_t i = 0; i < COMMON_FLAG_COUNT; i++)
		write_flag(out, &common_flags[i]);
	fputs(".SH FILTERS\nRepeat a filter for alternatives. Labels and times must all hold.\n",
	      out);
	write_filters(out, FILTER_SCOPE_RECORD);
	fputs(".SS Source filters\n", out);
	write_filters(out, FILTER_SCOPE_SOURCE);
	fputs(".SH COMMANDS\n", out);
	for (const struct command *const *command = command_list; *command; command++)
		write_command(out, *command);
	fputs(".SH EXIT STATUS\n0, 1 for a failure, 2 for wrong usage, "
	      "and 3 if diff \\-\\-fail\\-above finds a slowdown.\n"
	      ".B run\npasses on the status of its program.\n"
	      ".SH SEE ALSO\n.BR kprof (7),\n.BR kprofd (8),\nand\n"
	      ".I reference/commands.md\nand\n.I guide/recipes.md\n"
	      "in kprof's documentation folder.\n",
	      out);
}
