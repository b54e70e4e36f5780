/* Declares the commands of this folder. Each is defined in the file of its name. */
#pragma once

#include "tools/kprofctl/cli/command.h"

extern const struct command changes_command;
extern const struct command clear_command;
extern const struct command collectives_command;
extern const struct command diff_command;
extern const struct command doctor_command;
extern const struct command explain_command;
extern const struct command export_command;
extern const struct command fleet_command;
extern const struct command flush_command;
extern const struct command hang_command;
extern const struct command idle_command;
extern const struct command import_command;
extern const struct command jobs_command;
extern const struct command overview_command;
extern const struct command pause_command;
extern const struct command policy_command;
extern const struct command query_command;
extern const struct command ranges_command;
extern const struct command resume_command;
extern const struct command run_command;
extern const struct command status_command;
extern const struct command steps_command;
extern const struct command stragglers_command;
extern const struct command trace_command;
