/* Does to the policy's files what the daemon would do, and as the daemon's user. */
#include "tools/kprofctl/rollout/policy_files.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/policy/edit.h"
#include "proto/policy/file.h"
#include "proto/util/clock.h"
#include "proto/wire/frame.h"
#include "proto/wire/limits.h"
#include "tools/kprofctl/output/report.h"

#define ANSWER_TIMEOUT_MS 5000
/* This is the service's, for when no daemon has made the link since the boot. */
#define DEFAULT_SAVED "/var/lib/kprof/kprof.db" POLICY_SAVED_SUFFIX

struct paths {
	char saved[PATH_MAX];
	char published[PATH_MAX];
};

bool policy_files_daemon_answers(const char *dir)
{
	int fd = sockets_connect(dir, SOCKETS_CONTROL, SOCK_NONBLOCK);
	if (fd < 0)
		return false;
	Kprof__PolicyRequest show = KPROF__POLICY_REQUEST__INIT;
	Kprof__Request request = KPROF__REQUEST__INIT;
	request.version = PROTOCOL_VERSION;
	request.command_case = KPROF__REQUEST__COMMAND_POLICY;
	request.policy = &show;
	struct frame_reader reader = {0};
	struct cursor payload;
	frame_send(fd, &request.base, ANSWER_TIMEOUT_MS);
	int rc = frame_receive(fd, &reader, LIMIT_FRAME_BYTES, ANSWER_TIMEOUT_MS, &payload);
	Kprof__Reply *reply =
		rc < 0 ? NULL : kprof__reply__unpack(NULL, payload.remaining, payload.data);
	/* A daemon that cannot start says so before it exits. */
	bool answers = reply && !(reply->error && reply->error->code == EHOSTDOWN);
	kprof__reply__free_unpacked(reply, NULL);
	frame_reader_release(&reader);
	close(fd);
	return answers;
}

static int find_saved(const char *dir, char saved[PATH_MAX])
{
	char link[PATH_MAX];
	snprintf(link, sizeof(link), "%s/%s", dir, POLICY_SAVED_LINK);
	ssize_t length = readlink(link, saved, PATH_MAX - 1);
	if (length > 0)
		saved[length] = '\0';
	else if (strcmp(dir, SOCKETS_DEFAULT_DIR) == 0)
		memcpy(saved, DEFAULT_SAVED, sizeof(DEFAULT_SAVED));
	else
		return report_failure("no daemon answers in %s, and none has left %s there: "
				      "start kprofd, or in a container ask on the host",
				      dir, POLICY_SAVED_LINK);
	return STATUS_OK;
}

/* The daemon's user chooses where the link leads, so root must not write there as root. */
static int become_owner(const char *dir)
{
	struct stat folder;
	if (stat(dir, &folder) < 0)
		return report_failure("cannot open %s: %s", dir, strerror(errno));
	if (geteuid() == folder.st_uid)
		return STATUS_OK;
	if (geteuid() != 0)
		return report_failure("no daemon answers in %s, and without one only root may "
				      "change the policy",
				      dir);
	if (setgroups(0, NULL) < 0 || setgid(folder.st_gid) < 0 || setuid(folder.st_uid) < 0)
		return report_failure("cannot become uid %u, which owns %s: %s", folder.st_uid, dir,
				      strerror(errno));
	return STATUS_OK;
}

/* A change starts from the saved file, or else its copy. Even if that is damaged it can switch off.
 */
static int change(const struct paths *paths, const Kprof__Request *request, uint32_t uid,
		  Kprof__Policy **out)
{
	Kprof__Policy *old;
	const char *path = policy_file_stamp(paths->saved).inode ? paths->saved : paths->published;
	if (policy_file_read(path, &old) < 0) {
		report_note("cannot read %s, so it counts as one rule that is off", path);
		old = policy_for_damaged_file();
	}
	if (!old)
		return report_no_memory();
	struct failure failure = {0};
	int rc = policy_edit(old, request, uid, clock_wall_ns(), out, &failure);
	kprof__policy__free_unpacked(old, NULL);
	if (rc == 0) {
		policy_file_publish(paths->published, *out, &failure);
		policy_file_save(paths->saved, *out, &failure);
	}
	if (rc == -EINVAL)
		return report_usage("%s", failure.message);
	return failure.code ? report_failure("%s", failure.message) : STATUS_OK;
}

static int read_published(const char *dir, const char *path, Kprof__Policy **out)
{
	char folder[PATH_MAX];
	snprintf(folder, sizeof(folder), "%s/%s", dir, SOCKETS_INGEST_DIR);
	if (access(folder, X_OK) < 0)
		return report_failure("cannot open %s: %s; start kprofd, or name its folder with "
				      "--dir or KPROF_DIR",
				      folder, strerror(errno));
	int rc = policy_file_read(path, out);
	if (rc < 0)
		return report_failure("cannot read %s (%s), so programs start untraced", path,
				      rc == -EBADMSG ? "it is damaged" : strerror(-rc));
	return STATUS_OK;
}

int policy_files_ask(const char *dir, Kprof__PolicyRequest *wanted,
		     const struct filter_list *filters, Kprof__Policy **out)
{
	struct paths paths;
	snprintf(paths.published, sizeof(paths.published), "%s/%s", dir, POLICY_PUBLISHED);
	*out = NULL;
	if (!policy_request_edits(wanted))
		return read_published(dir, paths.published, out);

	uint32_t uid = geteuid();
	int status = find_saved(dir, paths.saved);
	if (status == STATUS_OK)
		status = become_owner(dir);
	if (status != STATUS_OK)
		return status;
	Kprof__Request request = KPROF__REQUEST__INIT;
	request.policy = wanted;
	request.filters = filters->items;
	request.n_filters = filters->count;
	int lock = policy_file_lock(paths.saved);
	status = change(&paths, &request, uid, out);
	if (lock >= 0)
		close(lock);
	return status;
}
