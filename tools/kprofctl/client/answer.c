/* Collects all replies to a request in memory. */
#include "tools/kprofctl/client/answer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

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

static int unpack_groups(const Kprof__QueryRequest *query, struct answer *answer)
{
	Kprof__Reply *last = answer->replies[answer->count - 1];
	int rc = unpacked_groups_make(query, answer->replies, answer->count, &answer->unpacked);
	if (rc == 0 && answer->unpacked.count && last->n_groups)
		rc = -EBADMSG;
	if (rc < 0) {
		unpacked_groups_release(&answer->unpacked);
		return report_failure("cannot read the daemon's statistics: %s", strerror(-rc));
	}
	if (answer->unpacked.count) {
		last->groups = answer->unpacked.list;
		last->n_groups = answer->unpacked.count;
	}
	return STATUS_OK;
}

int answer_fetch(const struct session *session, Kprof__Request *request,
		 const struct filter_list *filters, struct answer *answer)
{
	*answer = (struct answer){0};
	int status = session_request(session, request, filters, keep_reply, answer);
	if (status == STATUS_OK && request->command_case == KPROF__REQUEST__COMMAND_QUERY &&
	    request->query->has_may_pack)
		status = unpack_groups(request->query, answer);
	return status;
}

static int visit_groups(const Kprof__QueryRequest *query, struct answer *answer,
			group_visitor *visit, void *context)
{
	int rc = 0;
	for (size_t i = 0; i < answer->count; i++) {
		for (size_t j = 0; rc == 0 && j < answer->replies[i]->n_groups; j++) {
			const Kprof__Group *group = answer->replies[i]->groups[j];
			rc = visit(context, group, (struct lasting_keys){group, group});
		}
	}
	if (rc == 0)
		rc = unpacked_groups_visit(query, answer->replies, answer->count, visit, context);
	for (size_t i = 0; i < answer->count; i++) {
		free(answer->replies[i]->packed_groups);
		answer->replies[i]->packed_groups = NULL;
		answer->replies[i]->n_packed_groups = 0;
	}
	return rc;
}

int answer_visit_groups(const struct session *session, Kprof__Request *request,
			const struct filter_list *filters, group_visitor *visit, void *context,
			struct answer *answer)
{
	*answer = (struct answer){0};
	int status = session_request(session, request, filters, keep_reply, answer);
	int rc = status == STATUS_OK ? visit_groups(request->query, answer, visit, context) : 0;
	return rc < 0 ? report_failure("cannot read the daemon's statistics: %s", strerror(-rc))
		      : status;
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
	if (answer->unpacked.count) {
		answer->replies[answer->count - 1]->groups = NULL;
		answer->replies[answer->count - 1]->n_groups = 0;
	}
	unpacked_groups_release(&answer->unpacked);
	for (size_t i = 0; i < answer->count; i++)
		kprof__reply__free_unpacked(answer->replies[i], NULL);
	free(answer->replies);
	*answer = (struct answer){0};
}
