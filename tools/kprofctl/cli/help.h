/* Prints the text of --help on stdout. */
#pragma once

#include "tools/kprofctl/cli/command.h"

/* Prints the list of commands and the common flags. `commands` ends with NULL. */
void help_print_overview(const struct command *const *commands);

/* Prints one command's usage, flags, filters and examples. */
void help_print_command(const struct command *command);
