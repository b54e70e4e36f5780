/* What --help prints, on stdout. */
#pragma once

#include "tools/kprofctl/cli/command.h"

/* `commands` ends with NULL. */
void help_print_overview(const struct command *const *commands);
void help_print_command(const struct command *command);
