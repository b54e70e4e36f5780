/* The commands that follow time, from which the dashboard draws its charts and its timeline. */
#pragma once

#include "tools/kprofctl/cli/command.h"

extern const struct command series_command;
extern const struct command timeline_command;
