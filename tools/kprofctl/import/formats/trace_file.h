/* Tells a file's format by its content, and has the right reader fill a spool. */
#pragma once

#include "tools/kprofctl/import/spool/spool.h"

/* The file is an Nsight Systems report, which `nsys export` must convert first. */
#define TRACE_FILE_NOT_EXPORTED (-ENOEXEC)

/* Reads fd to its end. The caller owns *out, which is set only if the whole file is valid. */
int trace_file_read(int fd, const struct input_watcher *watcher, struct spool **out,
		    struct failure *failure);
