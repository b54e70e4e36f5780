/* Generates the bash and zsh completion scripts from kprofctl's table of commands. */
#include <string.h>

#include "proto/model/group_keys.h"
#include "proto/model/records.h"
#include "tools/kprofctl/cli/invocation.h"
#include "tools/kprofctl/command_list.h"
#include "tools/manual/manual.h"

typedef void flag_printer(FILE *out, const struct flag *flag);

/* Calls `write` for each flag of the command, or for the common flags if it is NULL. */
static void write_flags(FILE *out, const struct command *command, flag_printer *write)
{
	for (size_t i = 0; i < COMMON_FLAG_COUNT; i++)
		if (!command || command_takes_common(command, i))
			write(out, &common_flags[i]);
	for (size_t i = 0; command && i < command->flag_count; i++)
		write(out, &command->flags[i]);
	for (int key = 0; command && key < FILTER_KEY_COUNT; key++) {
		const struct filter_definition *filter = &filter_definitions[key];
		if (command_takes_filter(command, key))
			write(out, &(struct flag){filter->name, filter->placeholder, filter->help});
	}
}

static bool takes(const struct flag *flag, const char *placeholder)
{
	return flag->placeholder && strcmp(flag->placeholder, placeholder) == 0;
}

/* Writes the choices in a help text such as "a, b or c", without its asides in brackets. */
static void write_listed(FILE *out, const char *help)
{
	for (const char *word = help; *word; word += strspn(word, " ,")) {
		int length = (int)strcspn(word, *word == '(' ? ")" : " ,") + (*word == '(');
		if (*word != '(' && strncmp(word, "or ", 3) != 0)
			fprintf(out, "%.*s ", length, word);
		word += length;
	}
}

static void write_choices(FILE *out, const struct flag *flag)
{
	if (takes(flag, "FORMAT") || takes(flag, "CLASS"))
		write_listed(out, flag->help);
	for (int kind = 0; takes(flag, "KIND") && kind < KIND_COUNT; kind++)
		fprintf(out, "%s ", kind_name(kind));
	for (int key = 0; takes(flag, "KEY,...") && key < GROUP_KEY_COUNT; key++)
		fprintf(out, "%s ", group_key_definitions[key].name);
}

/* Returns whether the command's operand is a choice of words, such as "init|expire". */
static bool has_actions(const struct command *command)
{
	return command && command->operands && strchr(command->operands, '|');
}

static void write_actions(FILE *out, const struct command *command)
{
	for (const char *c = has_actions(command) ? command->operands : ""; *c; c++)
		fputc(*c == '|' ? ' ' : *c, out);
}

/* Writes one entry of the bash script's table of flags. */
static void write_bash_flag(FILE *out, const struct flag *flag)
{
	fprintf(out, " [--%s]='", flag->name);
	if (takes(flag, "FILE"))
		fputs("-f", out);
	else if (takes(flag, "DIR"))
		fputs("-d", out);
	else if (takes(flag, "USER"))
		fputs("-u", out);
	else if (flag->placeholder)
		fputc(' ', out);
	write_choices(out, flag);
	fputc('\'', out);
}

static const char bash_start[] =
	"# A flag's entry is empty, an option of compgen, or the words that may follow it.\n"
	"_kprofctl() {\n"
	"\tlocal word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} command= i\n"
	"\tlocal -A flags\n"
	"\tlocal actions\n"
	"\t_kprofctl_flags ''\n"
	"\tfor ((i = 1; i < COMP_CWORD; i++)); do\n"
	"\t\t[[ ${COMP_WORDS[i]} == -- ]] && COMPREPLY=() && return\n"
	"\t\t[[ ! $command ]] && _kprofctl_flags \"${COMP_WORDS[i]}\" && command=${COMP_WORDS[i]}\n"
	"\tdone\n"
	"\t[[ $word == = ]] && word=\n"
	"\t[[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD - 2]}\n"
	"\tlocal value= options=(-W \"$_kprofctl_commands\")\n"
	"\t[[ $before =~ ^--[a-z-]+$ ]] && value=${flags[$before]-}\n"
	"\tif [[ $value == -? ]]; then\n"
	"\t\toptions=(\"$value\")\n"
	"\t\tcompopt -o filenames 2>/dev/null\n"
	"\telif [[ $value ]]; then\n"
	"\t\toptions=(-W \"$value\")\n"
	"\t\t[[ $word == *,* ]] && options+=(-P \"${word%,*},\") && word=${word##*,}\n"
	"\t\tcompopt +o default 2>/dev/null\n"
	"\telif [[ $word == -* ]]; then\n"
	"\t\toptions=(-W \"${!flags[*]}\")\n"
	"\telif [[ $command ]]; then\n"
	"\t\toptions=(-W \"$actions\")\n"
	"\tfi\n"
	"\tmapfile -t COMPREPLY < <(compgen \"${options[@]}\" -- \"$word\")\n"
	"}\n"
	"complete -o default -F _kprofctl kprofctl\n";

void completion_write_bash(FILE *out)
{
	fputs(bash_start, out);
	fputs("\n_kprofctl_commands='", out);
	for (const struct command *const *command = command_list; *command; command++)
		fprintf(out, "%s ", (*command)->name);
	fputs("'\n\n_kprofctl_flags() {\n\tcase $1 in\n", out);
	const struct command *const *command = command_list;
	do {
		fprintf(out, "\t'%s') actions='", *command ? (*command)->name : "");
		write_actions(out, *command);
		fputs("' flags=(", out);
		write_flags(out, *command, write_bash_flag);
		fputs(") ;;\n", out);
	} while (*command++);
	fputs("\t*) return 1 ;;\n\tesac\n}\n", out);
}

/* Writes text, escaped for single quotes and for the brackets of _arguments. */
static void write_zsh_text(FILE *out, const char *text)
{
	for (const char *c = text; *c; c++) {
		if (*c == '\'')
			fputs("'\\'", out);
		else if (strchr("[]:\\", *c))
			fputc('\\', out);
		fputc(*c, out);
	}
}

static void write_zsh_flag(FILE *out, const struct flag *flag)
{
	fprintf(out, " \\\n\t\t'*--%s%s[", flag->name, flag->placeholder ? "=" : "");
	write_zsh_text(out, flag->help);
	fputc(']', out);
	if (flag->placeholder) {
		fputc(':', out);
		write_zsh_text(out, flag->placeholder);
		fputc(':', out);
	}
	if (takes(flag, "FILE")) {
		fputs("_files", out);
	} else if (takes(flag, "DIR")) {
		fputs("_directories", out);
	} else if (takes(flag, "USER")) {
		fputs("_users", out);
	} else if (flag->placeholder) {
		fputs(takes(flag, "KEY,...") ? "_sequence compadd - " : "(", out);
		write_choices(out, flag);
		fputs(takes(flag, "KEY,...") ? "" : ")", out);
	}
	fputc('\'', out);
}

void completion_write_zsh(FILE *out)
{
	fputs("#compdef kprofctl\nlocal context state state_descr line\nlocal -A opt_args\n"
	      "local -a commands=(\n",
	      out);
	for (const struct command *const *command = command_list; *command; command++) {
		fprintf(out, "\t'%s:", (*command)->name);
		write_zsh_text(out, (*command)->summary);
		fputs("'\n", out);
	}
	fputs(")\n_arguments '(-)1:command:{_describe command commands}' "
	      "'(-)*::argument:->arguments'",
	      out);
	write_flags(out, NULL, write_zsh_flag);
	fputs("\n[[ $state == arguments ]] || return\ncase $words[1] in\n", out);
	for (const struct command *const *command = command_list; *command; command++) {
		fprintf(out, "%s)\n\t_arguments -S", (*command)->name);
		if (has_actions(*command)) {
			fputs(" '1:action:(", out);
			write_actions(out, *command);
			fputs(")'", out);
		} else if ((*command)->operands) {
			fputs((*command)->wraps_program ? " '*::program:_normal'"
							: " '*:file:_files'",
			      out);
		}
		write_flags(out, *command, write_zsh_flag);
		fputs(" ;;\n", out);
	}
	fputs("esac\n", out);
}
