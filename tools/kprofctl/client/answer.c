/* Collects all replies to a request in memory. */
#include "tools/kprofctl/client/answer.h"

#include <stdlib.h>

#include "proto/util/array.h"
#include "tools/kprofctl/output/report.h"

static int keep_reply(void *context, Kprof__Reply **reply)
{
	struct answer *answer = context;
	if (ARRAY_RESERVE(answer->replies, answer->capacity, answer->count + 1) < 0)
		return report_no_memory();
	answer->coverage = (*reply)->coverage;
	answer->replies[answer->count++] = *reply;
	*reply = NULL;
	return STATUS_OK;
}

int answer_fetch(const struct session *session, Kprof__Request *request,
		 const struct filter_list *filters, struct answer *answer)
{
	*answer = (struct answer){0};
	return session_request(session, request, filters, keep_reply, answer);
}

int answer_ask(const struct invocation *invocation, enum session_mode mode, Kprof__Request *request,
	       struct answer *answer)
{
	struct session session;
	*answer = (struct answer){0};
	int status = session_open(invocation, mode, &session);
	if (status != STATUS_OK)
		return status;
	return session_close(&session,
			     answer_fetch(&session, request, &invocation->filters, answer));
}

void answer_release(struct answer *answer)
{
	for (size_t i = 0; i < answer->count; i++)
		kprof__reply__free_unpacked(answer->replies[i], NULL);
	free(answer->replies);
	*answer = (struct answer){0};
}
