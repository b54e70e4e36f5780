/* Reads the published policy anew for each question, so that a forked child inherits nothing. */
#include "client-lib/policy/published.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>

#include "proto/policy/rules.h"
#include "proto/util/clock.h"

struct file_stamp published_policy_stamp(const char *dir)
{
	char path[PATH_MAX + sizeof(POLICY_PUBLISHED)];
	snprintf(path, sizeof(path), "%s/%s", dir, POLICY_PUBLISHED);
	return policy_file_stamp(path);
}

static int ask_file(const char *path, const Kprof__Hello *hello)
{
	Kprof__Policy *policy;
	int rc = policy_file_read(path, &policy);
	if (rc < 0)
		return rc;
	uint32_t uid = policy_own_uid(policy);
	struct policy_subject subject = {.uid = uid,
					 .job = hello->job,
					 .labels = hello->labels,
					 .label_count = hello->n_labels,
					 .lot = policy_lot(hello->job, uid)};
	rc = policy_excluding_rule(policy, &subject) != NULL;
	kprof__policy__free_unpacked(policy, NULL);
	return rc;
}

int published_policy_excludes(const char *dir, const Kprof__Hello *hello)
{
	char path[PATH_MAX + sizeof(POLICY_PUBLISHED)];
	snprintf(path, sizeof(path), "%s/%s", dir, POLICY_PUBLISHED);
	/* This may be the program's thread, and cancelled in a read it would keep the lock. */
	int cancel_state;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	int rc = ask_file(path, hello);
	pthread_setcancelstate(cancel_state, NULL);
	return rc;
}

void policy_watch_read(struct policy_watch *watch, const char *dir, const Kprof__Hello *hello,
		       bool at_once, bool daemon_is_down)
{
	bool same_source = hello->began_ns == watch->began_ns;
	if (!at_once && same_source && clock_steady_ns() < watch->next_look_ns)
		return;
	watch->next_look_ns = clock_steady_ns() + SECOND_NS;
	watch->began_ns = hello->began_ns;
	struct file_stamp stamp = published_policy_stamp(dir);
	bool same_file = file_stamps_equal(stamp, watch->stamp);
	if (same_file && same_source)
		return;
	int rc = stamp.inode ? published_policy_excludes(dir, hello) : 0;
	watch->stamp = rc < 0 ? (struct file_stamp){.bytes = UINT64_MAX} : stamp;
	if (rc < 0)
		return;
	/* The file has just let this process in, so what the daemon last said is out of date. */
	if (daemon_is_down && watch->excluded_by_file && !rc)
		watch->excluded_by_daemon = false;
	watch->excluded_by_file = rc;
}
