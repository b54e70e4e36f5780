/* Makes the policy that results from a request to set or remove rules. */
#pragma once

#include "proto/control.pb-c.h"
#include "proto/policy/rules.h"
#include "proto/util/failure.h"

/* Returns whether the request changes rules, and does not only ask for them. */
bool policy_request_edits(const Kprof__PolicyRequest *request);

/*
 * Sets *out to a copy of `policy` in which `rules` are changed as the request says. The caller
 * frees it. A filter that is given twice makes two rules. New rules are the newest, and get `uid`
 * and times from `now_ns` on. Returns -EINVAL if the request is wrong, and -ENOENT if it removes a
 * rule that is not there.
 */
int policy_edit(const Kprof__Policy *policy, const Kprof__Request *request, uint32_t uid,
		uint64_t now_ns, Kprof__Policy **out, struct failure *failure);
