#include "daemon/control/request.h"

#include <errno.h>
#include <poll.h>

#include "daemon/base/unpack.h"
#include "daemon/fleet/query/answers.h"
#include "proto/util/array.h"
#include "proto/wire/limits.h"

/* A file that is read with no locks may be changed by a writer that has just started. */
#define MAX_ATTEMPTS 5

static const struct command {
	Kprof__Request__CommandCase which;
	bool whole_sources;
	int (*answer)(struct answer *answer);
	/* NULL if only a node can answer. */
	int (*fleet_answer)(struct answer *answer);
} commands[] = {
	{KPROF__REQUEST__COMMAND_QUERY, false, answer_query, fleet_answer_query},
	{KPROF__REQUEST__COMMAND_BUSY, false, answer_busy, fleet_answer_busy},
	{KPROF__REQUEST__COMMAND_TRACE, false, answer_trace, NULL},
	{KPROF__REQUEST__COMMAND_STATUS, true, answer_status, fleet_answer_status},
	{KPROF__REQUEST__COMMAND_CLEAR, true, answer_clear, NULL},
	{KPROF__REQUEST__COMMAND_ORDER, true, answer_order, NULL},
	{KPROF__REQUEST__COMMAND_UPKEEP, true, fleet_answer_admin, fleet_answer_admin},
};

int answer_read(struct answer *answer, int (*read)(struct answer *answer, void *context),
		void *context)
{
	int rc = snapshot_begin(answer->snapshot);
	if (rc == 0)
		rc = read(answer, context);
	rc = snapshot_end(answer->snapshot, rc, &answer->failure);
	answer->has_sent |= rc == 0;
	return rc;
}

bool answer_is_abandoned(void *context)
{
	struct pollfd connection = {.fd = ((const struct answer *)context)->replies.fd};
	return poll(&connection, 1, 0) > 0;
}

static const struct command *find_command(const Kprof__Request *request, struct failure *failure)
{
	if (request->version != PROTOCOL_VERSION) {
		failure_set(failure, -EPROTO,
			    "the client speaks version %u of the protocol, and this daemon version "
			    "%d: upgrade the older one",
			    request->version, PROTOCOL_VERSION);
		return NULL;
	}
	/* All commands are messages, and share their place in the request. */
	const ProtobufCMessage *details = (const ProtobufCMessage *)request->query;
	for (size_t i = 0; i < ARRAY_LENGTH(commands); i++)
		if (commands[i].which == request->command_case && !request->base.n_unknown_fields &&
		    !details->n_unknown_fields)
			return &commands[i];
	failure_set(
		failure, -ENOTSUP,
		"the request asks for something that this daemon does not know: upgrade kprofd");
	return NULL;
}

static int attempt(struct answer *answer, const struct peer *peer, atomic_size_t *user_bytes)
{
	const struct command *command = find_command(answer->request, &answer->failure);
	if (!command || selection_parse(answer->request, peer, command->whole_sources,
					&answer->selection, &answer->failure) < 0)
		return answer->failure.code;
	bool of_fleet = answer->request->fleet || !answer->services->file;
	int (*give)(struct answer * answer) = of_fleet ? command->fleet_answer : command->answer;
	if (!give)
		return failure_set(&answer->failure, -EINVAL,
				   "this needs a node's own store, so the fleet cannot answer it");
	answer->snapshot = snapshot_new(answer->services->file, answer_is_abandoned, answer);
	if (answer->snapshot && !peer->admin)
		snapshot_view_names_as(answer->snapshot, peer->uid);
	answer->catalog = (struct catalog){.snapshot = answer->snapshot,
					   .selection = &answer->selection,
					   .failure = &answer->failure,
					   .user_bytes = user_bytes};
	answer->coverage = COVERAGE_EMPTY;

	int rc = answer->snapshot ? give(answer) : -ENOMEM;
	if (rc == 0)
		rc = coverage_send(&answer->coverage, &answer->replies);
	coverage_release(&answer->coverage);
	catalog_release(&answer->catalog);
	snapshot_free(answer->snapshot);
	replies_release(&answer->replies);
	return rc;
}

int request_answer(const struct services *services, const struct peer *peer,
		   atomic_size_t *user_bytes, int fd, struct cursor payload)
{
	ProtobufCMessage *message;
	size_t bytes;
	if (unpack_message(&kprof__request__descriptor, payload, &message, &bytes) < 0) {
		replies_send_error(
			fd,
			&(struct failure){-EBADMSG,
					  "the request is not a message of kprof's protocol"},
			0);
		return -EBADMSG;
	}
	struct answer answer = {0};
	int rc = -ESTALE;
	for (int attempts = 0; rc == -ESTALE && !answer.has_sent && attempts < MAX_ATTEMPTS;
	     attempts++) {
		answer = (struct answer){.services = services,
					 .request = (Kprof__Request *)message,
					 .replies.fd = fd};
		rc = attempt(&answer, peer, user_bytes);
	}
	protobuf_c_message_free_unpacked(message, NULL);
	if (rc == -EMSGSIZE)
		failure_set(&answer.failure, rc, "a row of the answer is too long to send");
	return failure_from_code(&answer.failure, rc) < 0
		       ? replies_send_error(fd, &answer.failure, -1)
		       : 0;
}
