/* Writes an export under a temporary name, and renames it once it is complete. */
#include "tools/kprofctl/export/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/util/array.h"
#include "tools/kprofctl/output/report.h"

static const char *volatile path_to_remove;

static void remove_and_die(int number)
{
	if (path_to_remove)
		unlink(path_to_remove);
	raise(number);
}

static void remove_on_signal(const char *path)
{
	static const int signals[] = {SIGHUP, SIGINT, SIGTERM};
	const struct sigaction action = {.sa_handler = remove_and_die,
					 .sa_flags = (int)SA_RESETHAND};
	path_to_remove = path;
	for (size_t i = 0; i < ARRAY_LENGTH(signals); i++) {
		struct sigaction old;
		if (sigaction(signals[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
			sigaction(signals[i], &action, NULL);
	}
}

static int report_write_error(const struct destination *destination, int error)
{
	if (error == EPIPE)
		return STATUS_READER_LEFT;
	return report_failure("cannot write %s: %s", destination->name, strerror(error));
}

/* -o and --db are easily mixed up, and a store cannot be made again. */
static bool is_database(const char *path)
{
	static const char magic[] = "SQLite format 3";
	char start[sizeof(magic)] = {0};
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	bool matches =
		read(fd, start, sizeof(start)) > 0 && memcmp(start, magic, sizeof(magic)) == 0;
	close(fd);
	return matches;
}

/*
 * Creates the temporary file. `existing` describes the file that it will replace, or is NULL.
 * Returns a descriptor, or -1 with errno set.
 */
static int open_partial(struct destination *destination, const struct stat *existing)
{
	const char *path = destination->name;
	char *partial;
	if (existing && access(path, W_OK) < 0)
		return -1;
	destination->final_path = existing ? realpath(path, NULL) : strdup(path);
	if (!destination->final_path ||
	    asprintf(&partial, "%s.XXXXXX", destination->final_path) < 0)
		return -1;
	int fd = mkostemp(partial, O_CLOEXEC);
	if (fd < 0) {
		free(partial);
		return -1;
	}
	destination->partial_path = partial;
	remove_on_signal(partial);
	mode_t mask = umask(0);
	umask(mask);
	fchmod(fd, existing ? existing->st_mode & ACCESSPERMS : DEFFILEMODE & ~mask);
	return fd;
}

int destination_open(struct destination *destination, const char *path, bool gzip)
{
	struct stat status;
	struct stat of_stdout;
	bool is_dash = strcmp(path, "-") == 0;
	bool exists = !is_dash && stat(path, &status) == 0;
	*destination = (struct destination){.name = is_dash ? "the output" : path};
	destination->is_stdout =
		is_dash || (exists && fstat(STDOUT_FILENO, &of_stdout) == 0 &&
			    status.st_dev == of_stdout.st_dev && status.st_ino == of_stdout.st_ino);

	int fd;
	if (destination->is_stdout)
		fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	else if (exists && !S_ISREG(status.st_mode))
		fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	else if (exists && is_database(path))
		return report_failure("%s is a database, and is not overwritten; --db reads one",
				      path);
	else
		fd = open_partial(destination, exists ? &status : NULL);
	if (fd < 0)
		return report_write_error(destination, errno);

	const char *ending = strrchr(path, '.');
	gzip |= ending && strcasecmp(ending, ".gz") == 0;
	destination->file = gzdopen(fd, gzip ? "w3" : "wT");
	if (destination->file)
		return STATUS_OK;
	close(fd);
	return report_no_memory();
}

int destination_write(struct destination *destination, struct buffer *text)
{
	if (text->failed)
		return report_no_memory();
	bool written = gzfwrite(text->data, 1, text->length, destination->file) == text->length;
	buffer_clear(text);
	return written ? STATUS_OK : report_write_error(destination, errno);
}

int destination_close(struct destination *destination, int status)
{
	if (destination->file && gzclose(destination->file) != Z_OK && status == STATUS_OK)
		status = report_write_error(destination, errno);
	const char *partial = destination->partial_path;
	if (partial && status == STATUS_OK && rename(partial, destination->final_path) < 0)
		status = report_write_error(destination, errno);
	if (partial && status != STATUS_OK)
		unlink(partial);
	path_to_remove = NULL;
	free(destination->partial_path);
	free(destination->final_path);
	*destination = (struct destination){0};
	return status;
}
