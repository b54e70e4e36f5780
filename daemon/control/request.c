/* Finds a request's command, picks the node or the fleet, and ends the answer with its coverage. */
#include "daemon/control/request.h"

#include <errno.h>

#include "daemon/base/host_claim.h"
#include "daemon/base/unpack.h"
#include "daemon/control/commands.h"
#include "daemon/fleet/query/answers.h"
#include "daemon/query/attribution.h"
#include "daemon/query/commands.h"
#include "daemon/query/idle/commands.h"
#include "daemon/query/timeline/timeline.h"
#include "proto/util/array.h"
#include "proto/wire/limits.h"

/* A file that is read with no locks may be changed by a writer that has just started. */
#define MAX_ATTEMPTS 5

/* A command has at most one of `from_store` and `from_daemon`. With neither, only the fleet has it.
 */
static const struct command {
	Kprof__Request__CommandCase which;
	/* Its filters may select only whole sources, and not some of their records. */
	bool whole_sources;
	/* It changes the fleet's tables, which the sender may be waiting for. */
	bool wakes_sender;
	int (*from_store)(struct answer *answer);
	int (*from_daemon)(struct answer *answer, const struct backends *backends);
	/* This is NULL if only a node can answer. */
	int (*from_fleet)(struct answer *answer, const struct clickhouse_settings *settings);
} commands[] = {
	{KPROF__REQUEST__COMMAND_QUERY, .from_store = answer_query,
	 .from_fleet = fleet_answer_query},
	{KPROF__REQUEST__COMMAND_BUSY, .from_store = answer_busy, .from_fleet = fleet_answer_busy},
	{KPROF__REQUEST__COMMAND_IDLE, .from_store = answer_idle},
	{KPROF__REQUEST__COMMAND_TRACE, .from_store = answer_trace},
	{KPROF__REQUEST__COMMAND_TIMELINE, .from_store = answer_timeline},
	{KPROF__REQUEST__COMMAND_STATUS, .whole_sources = true,
	 .from_daemon = control_answer_status, .from_fleet = fleet_answer_status},
	{KPROF__REQUEST__COMMAND_CLEAR, .whole_sources = true, .from_daemon = control_answer_clear},
	{KPROF__REQUEST__COMMAND_ORDER, .whole_sources = true, .from_daemon = control_answer_order},
	{KPROF__REQUEST__COMMAND_POLICY, .whole_sources = true, .wakes_sender = true,
	 .from_daemon = control_answer_policy, .from_fleet = fleet_answer_policy},
	{KPROF__REQUEST__COMMAND_NODES, .whole_sources = true, .from_fleet = fleet_answer_nodes},
	{KPROF__REQUEST__COMMAND_UPKEEP, .whole_sources = true, .wakes_sender = true,
	 .from_fleet = fleet_answer_admin},
};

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

/* Picks the node or the fleet, and has it answer. */
static int dispatch(const struct command *command, struct answer *answer,
		    const struct backends *backends)
{
	bool asks_node = backends->file && !answer->request->fleet;
	if (asks_node && command->from_store &&
	    kind_is_in(KPROF__KIND__KIND_STEP, answer->selection.kinds))
		control_await_steps(answer, backends, false);
	if (asks_node && command->from_store)
		return command->from_store(answer);
	if (asks_node && command->from_daemon)
		return command->from_daemon(answer, backends);
	if (!command->from_fleet && command->from_store) {
		failure_set(&answer->failure, -EREMOTE,
			    "this needs single records, and so works on one node");
		return fleet_refer_to_nodes(answer, backends->clickhouse);
	}
	if (!command->from_fleet)
		return failure_set(&answer->failure, -EINVAL,
				   "this needs a node's own store, so the fleet cannot answer it");
	int rc = command->from_fleet(answer, backends->clickhouse);
	if (command->wakes_sender)
		fleet_wake(backends->fleet);
	return rc == -EREMOTE ? fleet_refer_to_nodes(answer, backends->clickhouse) : rc;
}

static int attempt(struct answer *answer, const struct backends *backends, const struct peer *peer,
		   atomic_size_t *user_bytes)
{
	const struct command *command = find_command(answer->request, &answer->failure);
	if (!command || host_claim_check_reader(&answer->failure) < 0 ||
	    selection_parse(answer->request, peer, command->whole_sources, &answer->selection,
			    &answer->failure) < 0)
		return answer->failure.code;

	answer->snapshot = snapshot_new(backends->file, answer_is_abandoned, answer);
	if (answer->snapshot && !peer->admin)
		snapshot_view_names_as(answer->snapshot, peer->uid);
	answer->catalog = (struct catalog){.snapshot = answer->snapshot,
					   .selection = &answer->selection,
					   .failure = &answer->failure,
					   .user_bytes = user_bytes};
	answer->coverage = COVERAGE_EMPTY;

	int rc = answer->snapshot ? dispatch(command, answer, backends) : -ENOMEM;
	if (rc == 0)
		rc = coverage_send(&answer->coverage, &answer->replies);
	attribution_release(answer);
	coverage_release(&answer->coverage);
	catalog_release(&answer->catalog);
	snapshot_free(answer->snapshot);
	replies_release(&answer->replies);
	return rc;
}

/* Waits for a file that is damaged or has gone, and returns whether another attempt may succeed. */
static bool await_better_file(struct answer *answer, const struct backends *backends, int rc)
{
	if (!backends->writer || (rc != -ESTALE && rc != -EUCLEAN))
		return rc == -ESTALE;
	struct failure failure = {0};
	rc = writer_await_recovery(backends->writer, &failure);
	if (rc == -EAGAIN || rc == -ESTALE || rc == 0)
		return true;
	answer->failure = failure;
	return false;
}

int request_answer(const struct backends *backends, const struct peer *peer,
		   atomic_size_t *user_bytes, struct replies replies, struct cursor payload)
{
	int fd = replies.fd;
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
	/* Only the writer can tell a checkpoint from a copy that was written over the file. */
	if (backends->writer &&
	    file_modified_ns(backends->file) != backends->file->gate->checked_modified_ns)
		writer_await_recovery(backends->writer, &(struct failure){0});
	struct answer answer = {0};
	int rc;
	int attempts = 0;
	do {
		answer = (struct answer){.request = (Kprof__Request *)message, .replies = replies};
		rc = attempt(&answer, backends, peer, user_bytes);
	} while (!answer.has_sent && ++attempts < MAX_ATTEMPTS &&
		 await_better_file(&answer, backends, rc));
	protobuf_c_message_free_unpacked(message, NULL);
	if (rc == -EMSGSIZE)
		failure_set(&answer.failure, rc, "a row of the answer is too long to send");
	if (failure_from_code(&answer.failure, rc) == 0)
		return 0;
	client_wait_begin(replies.wait);
	rc = replies_send_error(fd, &answer.failure, -1);
	return client_wait_end(replies.wait) ? rc : -ECONNRESET;
}
