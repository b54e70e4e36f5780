/* Reads the UUIDs of the node's GPUs from the driver's files in /proc. */
#include "daemon/ingest/gpus.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <strings.h>

static void read_uuid(const char *path, char *uuid)
{
	*uuid = '\0';
	FILE *file = fopen(path, "re");
	if (!file)
		return;
	char line[256];
	while (fgets(line, sizeof(line), file) && sscanf(line, "GPU UUID: %47s", uuid) != 1)
		continue;
	fclose(file);
}

void gpus_read(const char *driver_dir, struct gpus *gpus)
{
	char pattern[PATH_MAX];
	snprintf(pattern, sizeof(pattern), "%s/*/information", driver_dir);
	gpus->count = 0;
	glob_t found;
	if (glob(pattern, 0, NULL, &found) != 0)
		return;
	for (; gpus->count < found.gl_pathc && gpus->count < GPUS_MAX; gpus->count++)
		read_uuid(found.gl_pathv[gpus->count], gpus->uuids[gpus->count]);
	globfree(&found);
}

int gpus_find(const struct gpus *gpus, const char *uuid)
{
	for (size_t i = 0; *uuid && i < gpus->count; i++)
		if (strcasecmp(gpus->uuids[i], uuid) == 0)
			return (int)i;
	return -ENOENT;
}
