#include "tools/kprofctl/commands/list.h"

const struct command *const command_list[] = {
	NULL,
};
