/* Logs the calls that the stand-in CUPTI and driver receive, for a test to read. */
#include "tests/standin/calls.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void calls_note(const void *caller, const char *function, long argument)
{
	const char *path = getenv("STANDIN_CALLS");
	if (!path)
		return;

	Dl_info object;
	const char *file = dladdr(caller, &object) ? basename(object.dli_fname) : "unknown";
	/* Opened anew each time, so that it survives a program that closes every descriptor. */
	int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
	if (fd < 0)
		calls_misuse("STANDIN_CALLS names a file that cannot be written");
	dprintf(fd, "%d %d %s %s %ld\n", getpid(), gettid(), file, function, argument);
	close(fd);
}

void calls_misuse(const char *what)
{
	fprintf(stderr, "stand-in: %s\n", what);
	abort();
}
