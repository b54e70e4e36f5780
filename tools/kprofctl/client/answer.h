/* Fetches a whole answer, for commands that need all of it before they can show any. */
#pragma once

#include "tools/kprofctl/client/session.h"
#include "tools/kprofctl/client/unpacked_groups.h"

/* An answer owns its replies. A struct of all zeros is an empty answer. */
struct answer {
	Kprof__Reply **replies;
	size_t count;
	size_t capacity;
	/* This points into the last reply, once the answer is complete. */
	const Kprof__Coverage *coverage;
	/* Groups that came packed are here, and the last reply borrows them as its `groups`. */
	struct unpacked_groups unpacked;
};

/*
 * Sends the request and keeps every reply. The caller releases *answer, also after a failure.
 * Reports any error and returns an exit status.
 */
int answer_fetch(const struct session *session, Kprof__Request *request,
		 const struct filter_list *filters, struct answer *answer);

/*
 * Sends a query, and passes each of its groups to `visit`, which returns 0 or a negative errno. The
 * answer keeps their keys and the coverage. The caller releases it, also after a failure. Reports
 * any error and returns an exit status.
 */
int answer_visit_groups(const struct session *session, Kprof__Request *request,
			const struct filter_list *filters, group_visitor *visit, void *context,
			struct answer *answer);

/*
 * Opens a session, calls answer_fetch with the invocation's filters, and closes the session. The
 * caller releases *answer, also after a failure. Reports any error and returns an exit status.
 */
int answer_ask(const struct invocation *invocation, enum session_mode mode, Kprof__Request *request,
	       struct answer *answer);
void answer_release(struct answer *answer);
