/* Lists every command of kprofctl, for the parser, --help, the man page and the completions. */
#pragma once

#include "tools/kprofctl/cli/command.h"

/* The commands stand in the sequence in which --help shows them. The list ends with NULL. */
extern const struct command *const command_list[];
