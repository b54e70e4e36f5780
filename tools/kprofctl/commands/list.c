#include "tools/kprofctl/commands/list.h"

const struct command *const command_list[] = {
	&query_command,
	&trace_command,
	&import_command,
	NULL,
};
