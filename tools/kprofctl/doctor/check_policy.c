/* Checks the published policy, which decides whether a program that starts here is traced. */
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "proto/policy/file.h"
#include "proto/policy/rules.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/doctor/findings.h"

static bool leaves_jobs_out(Kprof__Rule *const *rules, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (rules[i]->share < POLICY_FULL_SHARE)
			return true;
	return false;
}

static void check_rules(struct findings *findings, const char *owner, Kprof__Rule *const *rules,
			size_t count)
{
	if (!leaves_jobs_out(rules, count))
		return;
	struct buffer text = {0};
	policy_summarise(&text, rules, count);
	findings_add(
		findings, VERDICT_WARNING, "policy",
		"'kprofctl status' says whether it left out yours; an administrator can change "
		"it with 'kprofctl policy'",
		"the %s's policy does not trace every job: %s", owner, text_finish(&text));
	buffer_release(&text);
}

void check_policy(struct findings *findings, const struct invocation *invocation)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/%s", invocation->dir ? invocation->dir : sockets_dir(),
		 POLICY_PUBLISHED);
	if (invocation->db || !policy_file_stamp(path).inode)
		return;
	Kprof__Policy *policy;
	int rc = policy_file_read(path, &policy);
	if (rc < 0) {
		findings_add(findings, VERDICT_FAULT, "policy",
			     "start kprofd, which writes it again",
			     "cannot read %s (%s), so programs start untraced", path,
			     rc == -EBADMSG ? "it is damaged" : strerror(-rc));
		return;
	}
	check_rules(findings, "node", policy->rules, policy->n_rules);
	check_rules(findings, "fleet", policy->fleet_rules, policy->n_fleet_rules);
	kprof__policy__free_unpacked(policy, NULL);
}
