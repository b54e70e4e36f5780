/* Every command. Each is defined in the file of its name. */
#pragma once

#include "tools/kprofctl/cli/command.h"

/* In the order of --help. Ends with NULL. */
extern const struct command *const command_list[];
