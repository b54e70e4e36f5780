/* The names that an import takes from a path. Both are valid UTF-8, and cut to the limit. */
#pragma once

#include <stdbool.h>

#include "proto/wire/limits.h"

/* The last part of the path: the name of a source's program. */
int job_name_of_file(const char *path, char name[LIMIT_TEXT_BYTES + 1]);
/* A folder's name, or a file's without endings such as .pt.trace.json.gz. */
int job_name_default(const char *path, bool is_folder, char name[LIMIT_TEXT_BYTES + 1]);
