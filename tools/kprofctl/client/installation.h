/* Finds kprof's other files from where this program is, so that an installation can be moved. */
#pragma once

#include <limits.h>

enum installed_file {
	INSTALLED_DAEMON,
	INSTALLED_LIBRARY,
};

/*
 * Writes the file's path. Returns 0, or a negative errno, and `path` then says where the file was
 * looked for.
 */
int installation_find(enum installed_file file, char path[PATH_MAX]);
