/* A whole answer, for commands that need all of it before they can show any. */
#pragma once

#include "tools/kprofctl/client/session.h"

/* Owns its replies. All zeros is an empty one. */
struct answer {
	Kprof__Reply **replies;
	size_t count;
	size_t capacity;
	/* Set once the answer is whole. */
	const Kprof__Coverage *coverage;
};

/* The caller releases *answer, also after a failure. Reports. */
int answer_fetch(const struct session *session, Kprof__Request *request,
		 const struct filter_list *filters, struct answer *answer);
/* Likewise, in a session of its own and with the invocation's filters. */
int answer_ask(const struct invocation *invocation, enum session_mode mode, Kprof__Request *request,
	       struct answer *answer);
void answer_release(struct answer *answer);
