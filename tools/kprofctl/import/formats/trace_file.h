/* Detects a file's format from its content, and reads the file into a spool. */
#pragma once

#include "tools/kprofctl/import/spool/spool.h"

/* The file is an Nsight Systems report, which `nsys export` must convert first. */
#define TRACE_FILE_NOT_EXPORTED (-ENOEXEC)

/*
 * Reads fd to its end. If the whole file is valid, it returns 0 and the caller owns *out. Otherwise
 * it returns a negative errno, with the cause in `failure`.
 */
int trace_file_read(int fd, const struct input_watcher *watcher, struct spool **out,
		    struct failure *failure);

/* Reads fd as trace_file_read does, but gives exactly the records that release 0.1.0 gave. */
int trace_file_read_as_first_release(int fd, struct spool **out, struct failure *failure);
