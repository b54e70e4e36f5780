/*
 * Moves files so that a crash leaves either the old store or the new one:
 *
 *     kprof.db.rebuilding   is being written, and is deleted at the next start
 *     kprof.db.rebuilt      is complete, and replaces kprof.db now or at the next start
 *     kprof.db.damaged-TIME is the old file, with its WAL beside it as SQLite expects
 */
#include "daemon/store/recovery/set_aside.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define INFIX ".damaged-"
/* This is the length of a time as name_for writes it. */
#define TIME_LENGTH (sizeof("20260301T030000.000Z") - 1)

static struct file_name joined(const char *path, const char *suffix)
{
	struct file_name name;
	snprintf(name.text, sizeof(name.text), "%.*s%s", PATH_MAX + 31, path, suffix);
	return name;
}

static struct file_name name_for(const struct store_file *file, struct timespec time)
{
	struct tm parts;
	char suffix[48];
	size_t length = strftime(suffix, sizeof(suffix), INFIX "%Y%m%dT%H%M%S",
				 gmtime_r(&time.tv_sec, &parts));
	snprintf(suffix + length, sizeof(suffix) - length, ".%03ldZ", time.tv_nsec / 1000000);
	return joined(file->path, suffix);
}

static int sync_path(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	int rc = fsync(fd) < 0 ? -errno : 0;
	close(fd);
	return rc;
}

static int sync_folder(const struct store_file *file)
{
	struct file_name path = joined(file->path, "");
	return sync_path(dirname(path.text));
}

struct file_name set_aside_draft_name(const struct store_file *file)
{
	return joined(file->path, ".rebuilding");
}

int set_aside_seal_draft(const struct store_file *file)
{
	struct file_name draft = set_aside_draft_name(file);
	int rc = sync_path(draft.text);
	if (rc == 0 && rename(draft.text, joined(file->path, ".rebuilt").text) < 0)
		rc = -errno;
	return rc < 0 ? rc : sync_folder(file);
}

static int move_wal(const struct store_file *file, const char *destination)
{
	if ((rename(file->wal_path, destination) < 0 && errno != ENOENT) ||
	    (unlink(file->index_path) < 0 && errno != ENOENT))
		return -errno;
	return sync_folder(file);
}

int set_aside_swap(const struct store_file *file, struct file_name *name)
{
	struct file_name rebuilt = joined(file->path, ".rebuilt");
	struct stat status;
	unlink(set_aside_draft_name(file).text);
	if (stat(rebuilt.text, &status) < 0)
		return 0;
	/* The name follows from the draft, so that a second attempt finds what the first did. */
	*name = name_for(file, status.st_mtim);
	if (link(file->path, name->text) < 0 && errno != EEXIST)
		return -errno;
	/* Somebody has put another file at the path since the first attempt. */
	if (file_inode_at(name->text) != file_inode_at(file->path))
		return unlink(rebuilt.text) < 0 ? -errno : 0;

	int rc = move_wal(file, joined(name->text, "-wal").text);
	if (rc == 0 && rename(rebuilt.text, file->path) < 0)
		rc = -errno;
	if (rc == 0)
		rc = sync_folder(file);
	return rc < 0 ? rc : 1;
}

int set_aside_wal(const struct store_file *file, struct file_name *name)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	*name = joined(name_for(file, now).text, "-wal");
	return move_wal(file, name->text);
}

/* Only names that this file gives count, so a copy that somebody has named otherwise is theirs. */
static bool is_set_aside(const char *entry, const char *prefix)
{
	size_t length = strlen(prefix);
	if (strncmp(entry, prefix, length) != 0 ||
	    strspn(entry + length, "0123456789T.Z") != TIME_LENGTH)
		return false;
	const char *rest = entry + length + TIME_LENGTH;
	return !*rest || strcmp(rest, "-wal") == 0 || strcmp(rest, "-shm") == 0;
}

/* Returns the size of all that was set aside. *oldest is empty if there is nothing. */
static uint64_t list(const struct store_file *file, struct file_name *oldest)
{
	struct file_name folder_path = joined(file->path, "");
	struct file_name prefix = joined(strrchr(file->path, '/') + 1, INFIX);
	/* ThreadSanitizer would take opendir's descriptor for a socket that libuv has closed. */
	int fd = open(dirname(folder_path.text), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	uint64_t bytes = 0;
	*oldest->text = '\0';
	for (struct dirent *entry; folder && (entry = readdir(folder));) {
		struct stat status;
		if (!is_set_aside(entry->d_name, prefix.text) ||
		    fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		bytes += (uint64_t)status.st_size;
		const char *suffix = entry->d_name + strlen(prefix.text) - strlen(INFIX);
		struct file_name path = joined(file->path, suffix);
		if (!*oldest->text || strcmp(path.text, oldest->text) < 0)
			*oldest = path;
	}
	if (folder)
		closedir(folder);
	else if (fd >= 0)
		close(fd);
	return bytes;
}

void set_aside_measure(const struct store_file *file)
{
	struct file_name oldest;
	file->gate->set_aside_bytes = list(file, &oldest);
}

int set_aside_delete_oldest(const struct store_file *file, struct file_name *name)
{
	list(file, name);
	int rc = unlink(name->text) < 0 ? -errno : 0;
	if (rc == 0) {
		unlink(joined(name->text, "-wal").text);
		unlink(joined(name->text, "-shm").text);
	}
	set_aside_measure(file);
	return rc;
}
