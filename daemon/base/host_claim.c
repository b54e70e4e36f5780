/*
 * A claim is the file DB-host, with one line: a stamp, the kernel's boot id and the host's name.
 *
 * It needs no locks between hosts, which many mounts lack. It is created with O_EXCL, and each
 * daemon of its host changes the stamp once a second. Another host watches the stamp: if it
 * changes, the store is in use, and if it stays, the host is gone. The claim's age only shortens
 * that watch, so no clock has to be right. Each look opens the file anew, since that is when NFS
 * asks its server.
 *
 * Within a host locks do work. Its daemons share one on the claim, and the last removes the file.
 */
#include "daemon/base/host_claim.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "proto/util/clock.h"
#include "proto/util/network_fs.h"
#include "proto/util/steady.h"

#define RENEW_NS SECOND_NS
/* A claim that has not been renewed for this long is checked before a write. */
#define TRUSTED_NS (2 * SECOND_NS)
/* A host is gone if its claim is GONE_NS old, and was watched for SHORTEST_WATCH_NS of that. */
#define GONE_NS (30 * SECOND_NS)
#define SHORTEST_WATCH_NS (3 * SECOND_NS)
#define WATCH_US 100000
#define STAMP_DIGITS 16
#define BOOT_ID_BYTES 36
#define HOST_OFFSET (STAMP_DIGITS + 1 + BOOT_ID_BYTES + 1)

struct line {
	char text[HOST_OFFSET + HOST_NAME_MAX + 2];
	uint64_t changed_ns;
};

static struct {
	const char *db;
	char path[PATH_MAX + 8];
	struct line own;
	/* A reader has found that the host of this claim is gone. */
	struct line abandoned;
	bool read_only;
	bool held;
	pthread_t thread;
	/* The lock guards the fields below it. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	int locked_fd;
	uint64_t renewed_ns;
	bool stopping;
} claim = {.lock = PTHREAD_MUTEX_INITIALIZER, .locked_fd = -1};

static void describe_this_host(void)
{
	char boot_id[BOOT_ID_BYTES + 1] = "";
	char host[HOST_NAME_MAX + 1] = "";
	FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
	if (file && fscanf(file, "%36s", boot_id) != 1)
		*boot_id = '\0';
	if (file)
		fclose(file);
	gethostname(host, HOST_NAME_MAX);
	snprintf(claim.own.text, sizeof(claim.own.text), "%0*d %-36s %s\n", STAMP_DIGITS, 0,
		 boot_id, host);
}

static int read_line(int fd, struct line *line)
{
	*line = (struct line){0};
	struct stat status;
	if (fstat(fd, &status) < 0 || pread(fd, line->text, sizeof(line->text) - 1, 0) < 0)
		return -errno;
	line->changed_ns = (uint64_t)status.st_mtime * SECOND_NS;
	return 0;
}

static int look(struct line *line)
{
	*line = (struct line){0};
	int fd = open(claim.path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	if (fd < 0)
		return errno == ESTALE ? -ENOENT : -errno;
	int rc = read_line(fd, line);
	close(fd);
	return rc == -ESTALE ? -ENOENT : rc;
}

static bool is_ours(const struct line *line)
{
	return strcmp(line->text + STAMP_DIGITS, claim.own.text + STAMP_DIGITS) == 0;
}

static int stamp(int fd)
{
	struct line line = claim.own;
	snprintf(line.text, sizeof(line.text), "%0*lx", STAMP_DIGITS, clock_steady_ns());
	line.text[STAMP_DIGITS] = ' ';
	return pwrite(fd, line.text, strlen(line.text), 0) < 0 || fdatasync(fd) < 0 ? -errno : 0;
}

static int refuse(const struct line *line, struct failure *failure)
{
	const char *host = line->text + HOST_OFFSET;
	return failure_set(
		failure, -EBUSY,
		"%s is being written by host %.*s, and a second host would corrupt it: %s",
		claim.db, (int)strcspn(host, "\n"), host,
		claim.read_only ? "ask on that host, or when it has finished"
				: "give each host a file of its own");
}

/* Returns 0 if the claim's host is gone, -EBUSY if it is not, and -EAGAIN if the claim has made
 * way. */
static int watch(const struct line *first, struct failure *failure)
{
	bool announced = false;
	for (uint64_t began_ns = clock_steady_ns();; usleep(WATCH_US)) {
		struct line line;
		int rc = look(&line);
		if (rc == -ENOENT || is_ours(&line))
			return -EAGAIN;
		if (rc < 0)
			return rc;
		if (strcmp(line.text, first->text) != 0)
			return refuse(&line, failure);
		uint64_t watched_ns = clock_steady_ns() - began_ns;
		if (watched_ns < SHORTEST_WATCH_NS)
			continue;
		if (watched_ns > GONE_NS || line.changed_ns + GONE_NS < clock_wall_ns())
			return 0;
		if (!announced)
			log_error(
				"the host that wrote %s has fallen silent: waiting up to 30 s to be sure that it is gone",
				claim.db);
		announced = true;
	}
}

static int lock_claim(int fd, short type, int command)
{
	struct flock lock = {.l_type = type, .l_whence = SEEK_SET};
	return TEMP_FAILURE_RETRY(fcntl(fd, command, &lock));
}

/* Creates the claim, or joins that of this host. Returns -EEXIST if it is another host's. */
static int join(struct line *line)
{
	int flags = O_RDWR | O_CLOEXEC | O_NOFOLLOW;
	int fd = open(claim.path, flags | O_CREAT | O_EXCL, 0644);
	int rc = fd < 0 ? -errno : stamp(fd);
	struct stat status;
	/* Whoever may write the store has to be able to renew the claim. */
	if (fd >= 0 && stat(claim.db, &status) == 0)
		fchmod(fd, (status.st_mode & 0666) | 0644);
	if (fd >= 0 && rc < 0)
		unlink(claim.path);
	if (rc == -EEXIST) {
		rc = look(line);
		if (rc == 0 && !is_ours(line))
			return -EEXIST;
		fd = open(claim.path, flags);
		if (fd < 0)
			return errno == ENOENT ? -EAGAIN : -errno;
		rc = 0;
	}
	/* The last daemon of this host may have removed the file just before we had the lock. */
	if (rc == 0 && lock_claim(fd, F_RDLCK, F_OFD_SETLKW) < 0)
		rc = -errno;
	if (rc == 0 && (look(line) < 0 || !is_ours(line)))
		rc = -EAGAIN;
	if (rc == 0)
		rc = stamp(fd);
	int unused = rc == 0 ? claim.locked_fd : fd;
	if (unused >= 0)
		close(unused);
	if (rc == 0)
		claim.locked_fd = fd;
	return rc;
}

/* The caller holds the lock. After an I/O error it is tried again, as the store's own writes are.
 */
static void renew(void)
{
	uint64_t now_ns = clock_steady_ns();
	struct line line = {0};
	int fd = open(claim.path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
	int rc = fd < 0 ? -errno : read_line(fd, &line);
	if (rc == 0)
		rc = is_ours(&line) ? stamp(fd) : -EEXIST;
	if (fd >= 0)
		close(fd);
	/* After a long silence, another host may have come and gone. Otherwise a user has removed
	 * it. */
	if (rc == -ENOENT && now_ns - claim.renewed_ns > SHORTEST_WATCH_NS)
		rc = -EEXIST;
	else if (rc == -ENOENT)
		rc = join(&line);
	/* An empty claim is one that another daemon of this host is just making again. */
	if (rc == -EEXIST && *line.text == '\0' && now_ns - claim.renewed_ns <= SHORTEST_WATCH_NS)
		return;
	if (rc == -EEXIST) {
		log_error(
			"another host has taken %s over, as happens when this one is silent for 30 s: "
			"exiting without writing to it",
			claim.db);
		_exit(EXIT_FAILURE);
	}
	if (rc == 0)
		claim.renewed_ns = now_ns;
}

static void *keep_renewing(void *unused)
{
	pthread_mutex_lock(&claim.lock);
	while (!claim.stopping) {
		renew();
		steady_wait(&claim.changed, &claim.lock, clock_steady_ns() + RENEW_NS);
	}
	pthread_mutex_unlock(&claim.lock);
	return unused;
}

static int take_for_writing(struct failure *failure)
{
	bool took_over = false;
	for (;;) {
		struct line line;
		int rc = join(&line);
		/* Of two hosts that take a claim over at once, the later has removed the other's by
		 * then. */
		if (rc == 0 && took_over) {
			sleep(1);
			took_over = false;
			continue;
		}
		if (rc == -EEXIST) {
			rc = watch(&line, failure);
			took_over = rc == 0;
			if (rc == 0)
				rc = unlink(claim.path) == 0 || errno == ENOENT ? -EAGAIN : -errno;
		}
		if (rc != -EAGAIN)
			return rc;
	}
}

static int take_for_reading(struct failure *failure)
{
	struct line line;
	int rc = look(&line);
	if (rc == 0 && !is_ours(&line))
		rc = watch(&line, failure);
	claim.abandoned = line;
	return rc == -ENOENT || rc == -EAGAIN ? 0 : rc;
}

int host_claim_take(const char *db, bool read_only, struct failure *failure)
{
	char real[PATH_MAX];
	snprintf(claim.path, sizeof(claim.path), "%s-host", realpath(db, real) ? real : db);
	claim.db = db;
	claim.read_only = read_only;
	describe_this_host();
	/* The host that exports a folder sees it as local, and still respects the claims of others.
	 */
	if (access(claim.path, F_OK) < 0 && (read_only || !network_fs_holds(db)))
		return 0;

	int rc = read_only ? take_for_reading(failure) : take_for_writing(failure);
	if (rc == 0 && !read_only) {
		claim.renewed_ns = clock_steady_ns();
		steady_init(&claim.changed);
		rc = -pthread_create(&claim.thread, NULL, keep_renewing, NULL);
		claim.held = rc == 0;
	}
	if (rc < 0)
		failure_set(failure, rc,
			    "cannot use %s, which says which host writes the store: %s", claim.path,
			    strerror(-rc));
	return rc;
}

void host_claim_confirm(void)
{
	if (!claim.held)
		return;
	pthread_mutex_lock(&claim.lock);
	if (clock_steady_ns() - claim.renewed_ns > TRUSTED_NS)
		renew();
	pthread_mutex_unlock(&claim.lock);
}

int host_claim_check_reader(struct failure *failure)
{
	struct line line;
	if (!claim.read_only || look(&line) < 0 || is_ours(&line) ||
	    strcmp(line.text, claim.abandoned.text) == 0)
		return 0;
	return refuse(&line, failure);
}

void host_claim_release(void)
{
	if (!claim.held)
		return;
	pthread_mutex_lock(&claim.lock);
	claim.stopping = true;
	pthread_cond_signal(&claim.changed);
	pthread_mutex_unlock(&claim.lock);
	pthread_join(claim.thread, NULL);
	claim.held = false;

	/* Unlocking first lets one of two daemons that end at once find itself the last. */
	struct line line;
	lock_claim(claim.locked_fd, F_UNLCK, F_OFD_SETLK);
	if (lock_claim(claim.locked_fd, F_WRLCK, F_OFD_SETLK) == 0 && look(&line) == 0 &&
	    is_ours(&line))
		unlink(claim.path);
	close(claim.locked_fd);
}
