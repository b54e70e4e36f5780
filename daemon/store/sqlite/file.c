/*
 * Checks a file's header, and settles who may write it with two locks of one byte each.
 *
 * A regular daemon holds the writer lock exclusively, and private daemons that write share it. The
 * setup lock is held while a daemon creates or migrates the tables. Readers take neither.
 */
#include "daemon/store/sqlite/file.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "daemon/store/sqlite/schema.h"
#include "proto/util/clock.h"

/*
 * The bytes are far from those that SQLite locks. Unlike flock, such locks can be seen without
 * taking them.
 */
#define WRITER_LOCK_OFFSET ((off_t)1 << 40)
#define SETUP_LOCK_OFFSET (WRITER_LOCK_OFFSET + 1)
/* The text of the tables lies within this many pages. */
#define SCHEMA_TEXT_PAGES 128

struct sqlite_header {
	char magic[16];
	uint8_t skipped[44];
	uint32_t user_version;
	uint32_t incremental_vacuum;
	uint32_t application_id;
};

static struct flock lock_of(short type, off_t offset)
{
	return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
}

void file_lock_setup(const struct store_file *file, bool locked)
{
	struct flock lock = lock_of(locked ? F_WRLCK : F_UNLCK, SETUP_LOCK_OFFSET);
	while (fcntl(file->fd, F_OFD_SETLKW, &lock) < 0 && errno == EINTR)
		continue;
}

bool file_has_other_writer(const struct store_file *file)
{
	struct flock lock = lock_of(F_WRLCK, WRITER_LOCK_OFFSET);
	return fcntl(file->fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static int lock_for_writing(const struct store_file *file, struct failure *failure)
{
	struct flock lock =
		lock_of(file->mode == FILE_EXCLUSIVE ? F_WRLCK : F_RDLCK, WRITER_LOCK_OFFSET);
	if (fcntl(file->fd, F_OFD_SETLK, &lock) == 0)
		return 0;
	if (errno != EAGAIN && errno != EACCES)
		return failure_set(failure, -errno, "cannot lock %s: %m", file->path);
	return failure_set(
		failure, -EBUSY,
		"another kprofd is writing %s: use that one (kprofctl --dir), or another file",
		file->path);
}

int file_check_version(const struct store_file *file, int64_t version, struct failure *failure)
{
	if (version <= SCHEMA_VERSION)
		return 0;
	return failure_set(
		failure, -EPROTO,
		"%s is from a newer kprof (format %ld, and this one reads up to %d): upgrade kprof",
		file->path, version, SCHEMA_VERSION);
}

/* A file whose first page was zeroed is known by the text of its tables on the next pages. */
static bool is_ours_without_header(const struct store_file *file,
				   const struct sqlite_header *header)
{
	static const struct sqlite_header zeros;
	static const char mark[] = "CREATE TABLE busy_tracks (";
	if (memcmp(header, &zeros, sizeof(zeros)) != 0)
		return false;
	char page[SCHEMA_PAGE_BYTES];
	for (off_t number = 1; number < SCHEMA_TEXT_PAGES; number++)
		if (pread(file->fd, page, sizeof(page), number * SCHEMA_PAGE_BYTES) ==
			    sizeof(page) &&
		    memmem(page, sizeof(page), mark, strlen(mark)))
			return true;
	return false;
}

static int check_header(const struct store_file *file, struct failure *failure)
{
	struct sqlite_header header;
	ssize_t bytes = pread(file->fd, &header, sizeof(header), 0);
	if (bytes < 0)
		return failure_set(failure, -errno, "cannot read %s: %m", file->path);
	if (bytes == 0 && file->mode != FILE_READ_ONLY)
		return 0;
	if (bytes == sizeof(header) && is_ours_without_header(file, &header))
		return 0;
	if (bytes < (ssize_t)sizeof(header) || memcmp(header.magic, "SQLite format 3", 16) != 0 ||
	    be32toh(header.application_id) != SCHEMA_APPLICATION_ID)
		return failure_set(failure, -EPROTO, "%s is not a kprof database", file->path);
	return file_check_version(file, be32toh(header.user_version), failure);
}

static char *with_suffix(const char *path, const char *suffix)
{
	char *joined;
	return asprintf(&joined, "%s%s", path, suffix) < 0 ? NULL : joined;
}

static int open_regular(struct store_file *file, const char *path, struct failure *failure)
{
	int access = file->mode == FILE_READ_ONLY ? O_RDONLY : O_RDWR | O_CREAT;
	file->fd = open(path, access | O_CLOEXEC | O_NONBLOCK, 0600);
	struct stat status;
	if (file->fd < 0 || fstat(file->fd, &status) < 0)
		return failure_set(failure, -errno, "cannot open %s: %m", path);
	if (!S_ISREG(status.st_mode))
		return failure_set(failure, -EPROTO, "%s is not a regular file", path);

	file->path = realpath(path, NULL);
	if (!file->path)
		return failure_set(failure, -errno, "cannot open %s: %m", path);
	file->wal_path = with_suffix(file->path, "-wal");
	file->index_path = with_suffix(file->path, "-shm");
	file->gate = malloc(sizeof(*file->gate));
	if (file->gate)
		*file->gate = (struct file_gate){.readers = PTHREAD_RWLOCK_INITIALIZER};
	return file->wal_path && file->index_path && file->gate ? 0 : -ENOMEM;
}

int file_open(const char *path, enum file_mode mode, struct store_file **out,
	      struct failure *failure)
{
	struct store_file *file = calloc(1, sizeof(*file));
	if (!file)
		return failure_from_code(failure, -ENOMEM);
	file->mode = mode;

	int rc = open_regular(file, path, failure);
	/* So a private daemon that waits for its turn to set up does not count as a writer yet. */
	if (rc == 0 && mode == FILE_SHARED)
		file_lock_setup(file, true);
	if (rc == 0 && mode != FILE_READ_ONLY)
		rc = lock_for_writing(file, failure);
	if (rc == 0)
		rc = check_header(file, failure);
	if (rc < 0) {
		file_free(file);
		return failure_from_code(failure, rc);
	}
	*out = file;
	return 0;
}

void file_free(struct store_file *file)
{
	if (!file)
		return;
	if (file->fd >= 0)
		close(file->fd);
	free(file->path);
	free(file->wal_path);
	free(file->index_path);
	free(file->gate);
	free(file);
}

int file_reopen(const struct store_file *file, struct failure *failure)
{
	if (file->mode == FILE_SHARED)
		file_lock_setup(file, true);
	if (file_is_at_path(file))
		return check_header(file, failure);
	struct store_file *next = NULL;
	int rc = file_open(file->path, file->mode, &next, failure);
	if (next && dup3(next->fd, file->fd, O_CLOEXEC) < 0)
		rc = failure_set(failure, -errno, "cannot open %s: %m", file->path);
	file_free(next);
	return rc;
}

uint64_t file_inode_at(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 ? status.st_ino : 0;
}

uint64_t file_modified_ns(const struct store_file *file)
{
	struct stat status;
	if (fstat(file->fd, &status) < 0)
		return 0;
	return (uint64_t)status.st_mtim.tv_sec * SECOND_NS + (uint64_t)status.st_mtim.tv_nsec;
}

bool file_is_at_path(const struct store_file *file)
{
	struct stat opened, named;
	return fstat(file->fd, &opened) == 0 && stat(file->path, &named) == 0 &&
	       opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

bool file_wal_is_at_path(const struct store_file *file)
{
	return file_inode_at(file->wal_path) == file->gate->wal_inode &&
	       file_inode_at(file->index_path) == file->gate->index_inode;
}

static uint64_t size_of(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
}

uint64_t file_wal_bytes(const struct store_file *file)
{
	return size_of(file->wal_path);
}

uint64_t file_disk_bytes(const struct store_file *file)
{
	return size_of(file->path) + size_of(file->wal_path) + size_of(file->index_path) +
	       file->gate->set_aside_bytes;
}

uint64_t file_system_bytes(const struct store_file *file)
{
	struct statvfs status;
	return fstatvfs(file->fd, &status) == 0 ? (uint64_t)status.f_blocks * status.f_frsize : 0;
}
