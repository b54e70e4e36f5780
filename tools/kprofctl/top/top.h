/* Declares `kprofctl top`, the live view in a terminal. */
#pragma once

#include "tools/kprofctl/cli/command.h"

extern const struct command top_command;
