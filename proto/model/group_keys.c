/* Defines each group key's name, and whether rollups can answer for it. */
#include "proto/model/group_keys.h"

#include <errno.h>
#include <string.h>

const struct group_key_definition group_key_definitions[GROUP_KEY_COUNT] = {
	[GROUP_KERNEL] = {"kernel", false},
	[GROUP_BASE] = {"base", false},
	[GROUP_CLASS] = {"class", false},
	[GROUP_SHAPE] = {"shape", true},
	[GROUP_STREAM] = {"stream", true},
	[GROUP_GRAPH] = {"graph", true},
	[GROUP_RANGE] = {"range", true},
	[GROUP_OUTER_RANGE] = {"range:outer", true},
	[GROUP_GPU] = {"gpu", false},
	[GROUP_JOB] = {"job", false},
	[GROUP_RANK] = {"rank", false},
	[GROUP_HOST] = {"host", false},
	[GROUP_PID] = {"pid", false},
	[GROUP_MINUTE] = {"minute", false},
	[GROUP_HOUR] = {"hour", false},
	[GROUP_USER] = {"user", false},
	[GROUP_NAMESPACE] = {"namespace", false},
};

struct choices group_key_choices;

/* A command's flags are constants, so the help that they point to is worded before main runs. */
__attribute__((constructor)) static void list_keys(void)
{
	const char *names[GROUP_KEY_COUNT];
	for (int key = 0; key < GROUP_KEY_COUNT; key++)
		names[key] = group_key_definitions[key].name;
	group_key_choices =
		choices_list(names, GROUP_BIT(GROUP_KEY_COUNT) - 1, GROUP_BIT(GROUP_KERNEL));
}

int group_key_find(const char *name)
{
	for (int key = 0; key < GROUP_KEY_COUNT; key++)
		if (strcmp(name, group_key_definitions[key].name) == 0)
			return key;
	return -ENOENT;
}
