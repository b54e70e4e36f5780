/* Locates kprofd and libkprof.so relative to the running kprofctl. */
#include "tools/kprofctl/client/installation.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

static const char *const relative_paths[] = {
	[INSTALLED_DAEMON] = "kprofd",
	[INSTALLED_LIBRARY] = LIB_FROM_BIN "/libkprof.so",
};

/*
 * Writes the file's absolute path to `path`. Returns 0 or a negative errno; after a failure, `path`
 * says where the file was looked for.
 */
int installation_find(enum installed_file file, char path[PATH_MAX])
{
	char own[PATH_MAX];
	snprintf(path, PATH_MAX, "%s", relative_paths[file]);
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): for a root that has no /proc. */
	const char *started_as = (const char *)getauxval(AT_EXECFN);
	if (!realpath("/proc/self/exe", own) && !realpath(started_as, own))
		return -errno;

	*strrchr(own, '/') = '\0';
	if (snprintf(path, PATH_MAX, "%s/%s", own, relative_paths[file]) >= PATH_MAX)
		return -ENAMETOOLONG;
	if (access(path, F_OK) < 0)
		return -errno;

	/* Only the folder is resolved: libkprof.so is a link to a name that an upgrade removes. */
	*strrchr(path, '/') = '\0';
	if (!realpath(path, own))
		return -errno;
	int length = snprintf(path, PATH_MAX, "%s/%s", own, basename(relative_paths[file]));
	return length < PATH_MAX ? 0 : -ENAMETOOLONG;
}
