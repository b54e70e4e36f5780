/* Makes names from a path. Each is valid UTF-8, and is cut to LIMIT_TEXT_BYTES. */
#pragma once

#include <stdbool.h>

#include "proto/wire/limits.h"

/* Sets `name` to the last part of the path, or to "stdin" for a pipe. Returns 0 or -ENOMEM. */
int job_name_of_file(const char *path, char name[LIMIT_TEXT_BYTES + 1]);

/*
 * Sets `name` to a folder's name, or to a file's without endings such as .pt.trace.json.gz. Returns
 * 0 or a negative errno.
 */
int job_name_default(const char *path, bool is_folder, char name[LIMIT_TEXT_BYTES + 1]);
