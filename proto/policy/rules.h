/*
 * Decides from a policy whether a process is traced. The library, the daemon and kprofctl all use
 * these functions, and every release must decide alike, since one job's nodes may run several.
 *
 * Of the rules that match a process, an `off` overrides all older ones that are not `off`. Among
 * the rest the most specific decides, and the newest of equals. With no rule a process is traced.
 * The node's rules and the fleet's are asked apart, and both must allow it.
 */
#pragma once

#include <stdbool.h>

#include "proto/common.pb-c.h"
#include "proto/util/buffer.h"

/* A rule's share counts hundredths of a percent, so this is `on`. */
#define POLICY_FULL_SHARE 10000U
/* These bound one list of rules, the node's or the fleet's. */
#define POLICY_MAX_RULES 256U
#define POLICY_MAX_BYTES (128U << 10)

/* What rules can know of a process. It borrows the job and the labels. */
struct policy_subject {
	uint32_t uid;
	/* It is NULL if the process has no job. */
	const char *job;
	Kprof__Label *const *labels;
	size_t label_count;
	/* This is what policy_lot gives for it. */
	uint32_t lot;
};

/*
 * Returns a number below POLICY_FULL_SHARE that depends only on the job's name. A share takes the
 * jobs whose lot is below it, so a larger share keeps those of a smaller one. A user's processes
 * with no job count as one job.
 */
uint32_t policy_lot(const char *job, uint32_t uid);

/* Returns the rule that leaves the process out, or NULL if it is traced. */
const Kprof__Rule *policy_excluding_rule(const Kprof__Policy *policy,
					 const struct policy_subject *subject);

/* Returns whether two rules have the same conditions. */
bool policy_same_conditions(const Kprof__Rule *a, const Kprof__Rule *b);
/* Returns whether a newer `off` in the list matches all that rules[index] does. */
bool policy_is_overridden(Kprof__Rule *const *rules, size_t count, size_t index);

/* Reads on, off, or a percentage with at most two decimals. Returns 0 or -EINVAL. */
int policy_parse_share(const char *text, uint32_t *share);
/* Appends on, off or a percentage. */
void policy_format_share(struct buffer *out, uint32_t share);
/* Appends whom a rule is for, such as "everybody" or "uid 1000, SLURM_JOB_PARTITION=debug". */
void policy_format_conditions(struct buffer *out, const Kprof__Rule *rule);
/* Appends a short line, such as "on" or "off; 10% for job 17", that names the newest few rules. */
void policy_summarise(struct buffer *out, Kprof__Rule *const *rules, size_t count);
