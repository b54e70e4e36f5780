/*
 * Keeps the policy in memory and its two files alike.
 *
 * While the daemon does not answer, kprofctl changes the files itself. So the saved file is read
 * again whenever its stamp is not the one that was last seen here, and each change is made under
 * the same file lock that kprofctl takes.
 */
#include "daemon/policy/keeper.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "proto/policy/file.h"
#include "proto/util/clock.h"
#include "proto/util/text_buffer.h"
#include "proto/wire/message_copy.h"

#define PATH_BYTES (2 * PATH_MAX + 32)
#define RETRY_NS (10 * SECOND_NS)

struct policy_keeper {
	char saved[PATH_BYTES];
	char link[PATH_BYTES];
	char published[PATH_BYTES];
	bool has_fleet;
	atomic_bool changed_unasked;

	/* This is held for the whole of a change, and guards the fields down to `lock`. */
	pthread_mutex_t changing;
	struct file_stamp saved_stamp;
	struct file_stamp published_stamp;
	bool must_save;
	bool must_publish;
	/* After a failed write, the next is not tried before this steady time. */
	uint64_t retry_ns;
	struct failure unreadable;

	/* A change of the rest needs both locks, and reading needs either. */
	pthread_mutex_t lock;
	Kprof__Policy *policy;
	struct failure trouble;
};

static void log_policy(const Kprof__Policy *policy, const char *cause)
{
	struct buffer text = {0};
	policy_summarise(&text, policy->rules, policy->n_rules);
	if (policy->n_fleet_rules) {
		text_append(&text, ". The fleet's: ");
		policy_summarise(&text, policy->fleet_rules, policy->n_fleet_rules);
	}
	log_info("policy, %s: %s", cause, text_finish(&text));
	buffer_release(&text);
}

/* Takes ownership of the policy. */
static void adopt(struct policy_keeper *keeper, Kprof__Policy *policy)
{
	pthread_mutex_lock(&keeper->lock);
	Kprof__Policy *old = keeper->policy;
	keeper->policy = policy;
	pthread_mutex_unlock(&keeper->lock);
	kprof__policy__free_unpacked(old, NULL);
	keeper->must_publish = true;
}

static void drop_fleet_rules(Kprof__Policy *policy)
{
	while (policy->n_fleet_rules)
		kprof__rule__free_unpacked(policy->fleet_rules[--policy->n_fleet_rules], NULL);
	policy->fleet_ns = 0;
}

static void read_saved_if_changed(struct policy_keeper *keeper)
{
	struct file_stamp stamp = policy_file_stamp(keeper->saved);
	if (keeper->policy && file_stamps_equal(stamp, keeper->saved_stamp))
		return;
	/* Somebody who deletes the store's files does not mean to switch tracing on. */
	if (keeper->policy && !stamp.inode) {
		keeper->saved_stamp = stamp;
		keeper->must_save = true;
		return;
	}
	Kprof__Policy *policy;
	/* The same holds for files that were deleted, or a store that was moved, during a stop. */
	bool has_only_copy = !stamp.inode && policy_file_stamp(keeper->published).inode;
	const char *path = has_only_copy ? keeper->published : keeper->saved;
	int rc = policy_file_read(path, &policy);
	if (rc == -ENOMEM || rc == -EMFILE || rc == -ENFILE ||
	    (rc < 0 && !(policy = policy_for_damaged_file())))
		return;
	keeper->unreadable = (struct failure){0};
	if (rc < 0)
		failure_set(&keeper->unreadable, rc,
			    "cannot read %s (%s), so nothing is traced: set the rules again", path,
			    rc == -EBADMSG ? "it is damaged" : strerror(-rc));
	keeper->must_save = has_only_copy || (!keeper->has_fleet && policy->fleet_ns);
	if (!keeper->has_fleet)
		drop_fleet_rules(policy);
	if (stamp.inode || has_only_copy)
		log_policy(policy, has_only_copy ? "from its copy" : "as it was saved");
	keeper->saved_stamp = stamp;
	adopt(keeper, policy);
	keeper->changed_unasked = true;
}

static void write_files(struct policy_keeper *keeper)
{
	struct failure failure = {0};
	/* This comes first, since it is what matters at once and the disk may be slow. */
	if (keeper->must_publish) {
		keeper->must_publish =
			policy_file_publish(keeper->published, keeper->policy, &failure) < 0;
		keeper->published_stamp = policy_file_stamp(keeper->published);
	}
	if (keeper->must_save) {
		keeper->must_save = policy_file_save(keeper->saved, keeper->policy, &failure) < 0;
		keeper->saved_stamp = policy_file_stamp(keeper->saved);
	}
	keeper->retry_ns = failure.code ? clock_steady_ns() + RETRY_NS : 0;
	if (!failure.code)
		failure = keeper->unreadable;
	if (failure.code && failure.code != keeper->trouble.code)
		log_error("%s", failure.message);
	pthread_mutex_lock(&keeper->lock);
	keeper->trouble = failure;
	pthread_mutex_unlock(&keeper->lock);
}

struct policy_keeper *policy_keeper_new(const char *db, const char *dir, bool has_fleet)
{
	struct policy_keeper *keeper = calloc(1, sizeof(*keeper));
	if (!keeper)
		return NULL;
	pthread_mutex_init(&keeper->changing, NULL);
	pthread_mutex_init(&keeper->lock, NULL);
	keeper->has_fleet = has_fleet;
	char here[PATH_MAX];
	bool is_relative = *db != '/' && getcwd(here, sizeof(here));
	snprintf(keeper->saved, PATH_BYTES, "%s%s%s%s", is_relative ? here : "",
		 is_relative ? "/" : "", db, POLICY_SAVED_SUFFIX);
	snprintf(keeper->link, PATH_BYTES, "%s/%s", dir, POLICY_SAVED_LINK);
	snprintf(keeper->published, PATH_BYTES, "%s/%s", dir, POLICY_PUBLISHED);
	read_saved_if_changed(keeper);
	keeper->changed_unasked = false;
	if (keeper->policy)
		return keeper;
	free(keeper);
	return NULL;
}

void policy_keeper_start(struct policy_keeper *keeper)
{
	unlink(keeper->link);
	if (symlink(keeper->saved, keeper->link) < 0)
		log_error("cannot make %s: %m; kprofctl needs it to change the policy while this "
			  "daemon is down",
			  keeper->link);
	pthread_mutex_lock(&keeper->changing);
	write_files(keeper);
	pthread_mutex_unlock(&keeper->changing);
}

void policy_keeper_free(struct policy_keeper *keeper)
{
	if (keeper)
		kprof__policy__free_unpacked(keeper->policy, NULL);
	free(keeper);
}

bool policy_keeper_excludes(struct policy_keeper *keeper, const struct policy_subject *subject)
{
	pthread_mutex_lock(&keeper->lock);
	bool excluded = policy_excluding_rule(keeper->policy, subject) != NULL;
	pthread_mutex_unlock(&keeper->lock);
	return excluded;
}

Kprof__Policy *policy_keeper_copy(struct policy_keeper *keeper, struct failure *trouble)
{
	pthread_mutex_lock(&keeper->lock);
	Kprof__Policy *copy = message_copy(&keeper->policy->base);
	*trouble = keeper->trouble;
	pthread_mutex_unlock(&keeper->lock);
	return copy;
}

/* Returns the descriptor of the file lock, for end_change. */
static int begin_change(struct policy_keeper *keeper)
{
	pthread_mutex_lock(&keeper->changing);
	int fd = policy_file_lock(keeper->saved);
	read_saved_if_changed(keeper);
	return fd;
}

static void end_change(struct policy_keeper *keeper, int fd)
{
	write_files(keeper);
	if (fd >= 0)
		close(fd);
	pthread_mutex_unlock(&keeper->changing);
}

int policy_keeper_edit(struct policy_keeper *keeper, const Kprof__Request *request, uint32_t uid,
		       struct failure *failure)
{
	int fd = begin_change(keeper);
	Kprof__Policy *policy;
	int rc = policy_edit(keeper->policy, request, uid, clock_wall_ns(), &policy, failure);
	if (rc == 0) {
		char cause[32];
		snprintf(cause, sizeof(cause), "changed by uid %u", uid);
		log_policy(policy, cause);
		adopt(keeper, policy);
		keeper->must_save = true;
		keeper->unreadable = (struct failure){0};
	}
	end_change(keeper, fd);
	return rc;
}

/* A replica may get an older change after a later one, so equal times can have different rules. */
static bool is_news(const Kprof__Policy *own, const Kprof__Policy *fleet)
{
	if (fleet->fleet_ns != own->fleet_ns)
		return fleet->fleet_ns > own->fleet_ns;
	bool differs = fleet->n_fleet_rules != own->n_fleet_rules;
	for (size_t i = 0; !differs && i < own->n_fleet_rules; i++)
		differs = fleet->fleet_rules[i]->set_ns != own->fleet_rules[i]->set_ns;
	return differs;
}

int policy_keeper_follow_fleet(struct policy_keeper *keeper, const Kprof__Policy *fleet)
{
	pthread_mutex_lock(&keeper->lock);
	bool takes = is_news(keeper->policy, fleet);
	pthread_mutex_unlock(&keeper->lock);
	if (!takes)
		return 0;

	int fd = begin_change(keeper);
	Kprof__Policy draft = *fleet;
	draft.rules = keeper->policy->rules;
	draft.n_rules = keeper->policy->n_rules;
	Kprof__Policy *policy = message_copy(&draft.base);
	if (policy) {
		log_policy(policy, "changed by the fleet");
		adopt(keeper, policy);
		/* A damaged file stays, so that its error does too. */
		keeper->must_save = !keeper->unreadable.code;
		keeper->changed_unasked = true;
	}
	end_change(keeper, fd);
	return policy ? 0 : -ENOMEM;
}

bool policy_keeper_poll(struct policy_keeper *keeper)
{
	if (pthread_mutex_trylock(&keeper->changing) == 0) {
		read_saved_if_changed(keeper);
		keeper->must_publish |= !file_stamps_equal(policy_file_stamp(keeper->published),
							   keeper->published_stamp);
		if ((keeper->must_save || keeper->must_publish) &&
		    clock_steady_ns() >= keeper->retry_ns)
			write_files(keeper);
		pthread_mutex_unlock(&keeper->changing);
	}
	return atomic_exchange(&keeper->changed_unasked, false);
}
