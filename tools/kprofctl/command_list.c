/* Lists every command of kprofctl. A new command gets a line here. */
#include "tools/kprofctl/command_list.h"

#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/timeline/commands.h"
#include "tools/kprofctl/top/top.h"
#include "tools/kprofctl/web/web.h"

/* clang-format off */
const struct command *const command_list[] = {
	&run_command,
	&explain_command,
	&jobs_command,
	&import_command,
	&export_command,
	&query_command,
	&trace_command,
	&timeline_command,
	&series_command,
	&ranges_command,
	&overview_command,
	&steps_command,
	&idle_command,
	&top_command,
	&diff_command,
	&changes_command,
	&stragglers_command,
	&hang_command,
	&collectives_command,
	&web_command,
	&status_command,
	&doctor_command,
	&policy_command,
	&pause_command,
	&resume_command,
	&flush_command,
	&clear_command,
	&fleet_command,
	NULL,
};
/* clang-format on */
