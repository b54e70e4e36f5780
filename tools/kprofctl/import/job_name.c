/* Derives the default job name and the program name of an import from a path. */
#include "tools/kprofctl/import/job_name.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "proto/util/array.h"
#include "tools/kprofctl/import/io/bounded_text.h"

/* How a shell passes a pipe. The number after /dev/fd/ would make a poor name. */
static bool is_stream(const char *path)
{
	static const char *const prefixes[] = {"/dev/stdin", "/dev/fd/", "/proc/self/fd/"};
	for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++)
		if (strncmp(path, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return strcmp(path, "-") == 0;
}

int job_name_of_file(const char *path, char name[LIMIT_TEXT_BYTES + 1])
{
	if (is_stream(path))
		path = "stdin";
	size_t length = strlen(path);
	while (length > 1 && path[length - 1] == '/')
		length--;
	const char *slash = length > 1 ? memrchr(path, '/', length) : NULL;
	const char *last = slash ? slash + 1 : path;
	return bounded_text_set(name, last, length - (size_t)(last - path));
}

static void strip_endings(char *name)
{
	static const char *const endings[] = {".gz", ".zst", ".json", ".sqlite", ".pt.trace"};
	size_t length = strlen(name);
	for (size_t i = 0; i < ARRAY_LENGTH(endings); i++) {
		size_t ending = strlen(endings[i]);
		if (length > ending && strcasecmp(name + length - ending, endings[i]) == 0)
			name[length -= ending] = 0;
	}
}

int job_name_default(const char *path, bool is_folder, char name[LIMIT_TEXT_BYTES + 1])
{
	int rc = job_name_of_file(path, name);
	if (rc == 0 && !is_folder)
		strip_endings(name);
	if (rc < 0 || !is_folder || (strcmp(name, ".") != 0 && strcmp(name, "..") != 0))
		return rc;

	char *absolute = realpath(path, NULL);
	rc = absolute ? job_name_of_file(absolute, name) : -errno;
	free(absolute);
	return rc;
}
