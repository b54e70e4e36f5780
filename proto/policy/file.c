/* Reads a policy's file without ever blocking, and replaces one by a rename. */
#include "proto/policy/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/util/clock.h"
#include "proto/wire/message_copy.h"

#define LOCK_TRIES 100
#define LOCK_PAUSE_US 20000

struct file_stamp policy_file_stamp(const char *path)
{
	struct stat status;
	if (stat(path, &status) < 0)
		return (struct file_stamp){0};
	return (struct file_stamp){status.st_ino, (uint64_t)status.st_size,
				   (uint64_t)status.st_ctim.tv_sec * SECOND_NS +
					   (uint64_t)status.st_ctim.tv_nsec};
}

bool file_stamps_equal(struct file_stamp a, struct file_stamp b)
{
	return a.inode == b.inode && a.bytes == b.bytes && a.changed_ns == b.changed_ns;
}

static int read_open_file(int fd, Kprof__Policy **out)
{
	struct stat status;
	if (fstat(fd, &status) < 0)
		return -errno;
	if (!S_ISREG(status.st_mode) || status.st_size > POLICY_FILE_MAX_BYTES)
		return -EBADMSG;
	size_t bytes = (size_t)status.st_size;
	uint8_t *content = malloc(bytes + 1);
	if (!content)
		return -ENOMEM;
	errno = 0;
	if (pread(fd, content, bytes, 0) == (ssize_t)bytes)
		*out = kprof__policy__unpack(NULL, bytes, content);
	int rc = errno ? -errno : -EBADMSG;
	free(content);
	return *out ? 0 : rc;
}

int policy_file_read(const char *path, Kprof__Policy **out)
{
	*out = NULL;
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0 && errno != ENOENT)
		return -errno;
	if (fd < 0) {
		Kprof__Policy empty = KPROF__POLICY__INIT;
		*out = message_copy(&empty.base);
		return *out ? 0 : -ENOMEM;
	}
	int rc = read_open_file(fd, out);
	close(fd);
	return rc;
}

Kprof__Policy *policy_for_damaged_file(void)
{
	Kprof__Rule off = KPROF__RULE__INIT;
	Kprof__Policy policy = KPROF__POLICY__INIT;
	policy.rules = (Kprof__Rule *[]){&off};
	policy.n_rules = 1;
	return message_copy(&policy.base);
}

static uint64_t own_user_namespace(void)
{
	struct stat status;
	return stat("/proc/self/ns/user", &status) == 0 ? status.st_ino : 0;
}

static int open_folder_of(const char *path)
{
	char copy[PATH_MAX];
	snprintf(copy, sizeof(copy), "%s", path);
	return open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int write_content(int fd, const Kprof__Policy *policy)
{
	Kprof__Policy marked = *policy;
	marked.user_namespace = own_user_namespace();
	size_t bytes = kprof__policy__get_packed_size(&marked);
	uint8_t *content = malloc(bytes);
	if (!content)
		return -ENOMEM;
	kprof__policy__pack(&marked, content);
	/* A short write sets no errno. */
	errno = ENOSPC;
	int rc = write(fd, content, bytes) == (ssize_t)bytes ? 0 : -errno;
	free(content);
	return rc;
}

static int replace(const char *path, const Kprof__Policy *policy, bool lasting)
{
	char temporary[PATH_MAX];
	if ((size_t)snprintf(temporary, sizeof(temporary), "%s.XXXXXX", path) >= sizeof(temporary))
		return -ENAMETOOLONG;
	int fd = mkostemp(temporary, O_CLOEXEC);
	if (fd < 0)
		return -errno;
	int rc = write_content(fd, policy);
	if (rc == 0 && (fchmod(fd, lasting ? 0600 : 0644) < 0 || (lasting && fsync(fd) < 0) ||
			rename(temporary, path) < 0))
		rc = -errno;
	close(fd);
	if (rc < 0)
		unlink(temporary);
	int folder = rc == 0 && lasting ? open_folder_of(path) : -1;
	if (folder >= 0) {
		rc = fsync(folder) == 0 ? 0 : -errno;
		close(folder);
	}
	return rc;
}

int policy_file_save(const char *path, const Kprof__Policy *policy, struct failure *failure)
{
	int rc = replace(path, policy, true);
	if (rc < 0)
		failure_set(failure, rc, "cannot write %s: %s; a restart would undo the change",
			    path, strerror(-rc));
	return rc;
}

int policy_file_publish(const char *path, const Kprof__Policy *policy, struct failure *failure)
{
	int rc = 0;
	if (policy->n_rules || policy->n_fleet_rules)
		rc = replace(path, policy, false);
	else if (access(path, F_OK) == 0 && unlink(path) < 0)
		rc = -errno;
	if (rc < 0)
		failure_set(failure, rc,
			    "cannot write %s: %s; processes that start will not see the change",
			    path, strerror(-rc));
	return rc;
}

int policy_file_lock(const char *saved_path)
{
	int fd = open_folder_of(saved_path);
	for (int tries = 0; fd >= 0 && tries < LOCK_TRIES && flock(fd, LOCK_EX | LOCK_NB) < 0 &&
			    errno == EWOULDBLOCK;
	     tries++)
		usleep(LOCK_PAUSE_US);
	return fd;
}

uint32_t policy_own_uid(const Kprof__Policy *policy)
{
	uint32_t uid = geteuid();
	bool is_inside = policy->user_namespace && policy->user_namespace != own_user_namespace();
	FILE *map = is_inside ? fopen("/proc/self/uid_map", "re") : NULL;
	if (!map)
		return uid;
	/* Each line has a first uid inside, the first outside, and how many follow. */
	for (char line[64], *rest; fgets(line, sizeof(line), map);) {
		uint64_t inside = strtoull(line, &rest, 10);
		uint64_t outside = strtoull(rest, &rest, 10);
		if (uid >= inside && uid - inside < strtoull(rest, NULL, 10)) {
			uid = (uint32_t)(outside + uid - inside);
			break;
		}
	}
	fclose(map);
	return uid;
}
