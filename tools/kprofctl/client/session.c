/* Chooses the daemon that a command talks to, sends it requests and receives the replies. */
#include "tools/kprofctl/client/session.h"

#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/util/clock.h"
#include "proto/wire/caveat_list.h"
#include "proto/wire/frame.h"
#include "proto/wire/limits.h"
#include "proto/wire/sockets.h"
#include "tools/kprofctl/cli/command_text.h"
#include "tools/kprofctl/client/default_db.h"
#include "tools/kprofctl/client/early_requests.h"
#include "tools/kprofctl/client/handover.h"
#include "tools/kprofctl/client/private_daemon.h"
#include "tools/kprofctl/output/report.h"

const char *session_advice(int rc)
{
	switch (-rc) {
	case ENOENT:
	case ENOTDIR:
		return "start kprofd, or name its folder with --dir or KPROF_DIR";
	case ECONNREFUSED:
		return "the daemon that made it is gone: start kprofd again";
	case EAGAIN:
		return "nobody takes its connections, so kprofd is stuck or cannot start: see "
		       "'kprofd --check' and its log";
	case EACCES:
	case EPERM:
		return "ask the operator for access to the socket and its folders";
	default:
		return "see kprofd's log";
	}
}

bool session_socket_exists(const char *dir, const char *name)
{
	char path[PATH_MAX];
	struct stat status;
	snprintf(path, sizeof(path), "%s/%s", dir, name);
	return lstat(path, &status) == 0 || (errno != ENOENT && errno != ENOTDIR);
}

static int connect_to(const struct session *session, const char *dir, const char *name, int *fd)
{
	/* With a full backlog this fails at once, where it would wait for a stuck daemon. */
	*fd = sockets_connect(dir, name, SOCK_NONBLOCK);
	if (*fd >= 0)
		return STATUS_OK;
	if (*fd == -ENOENT && session_socket_exists(dir, SOCKETS_INGEST))
		return report_failure("%s has only the ingest socket, as in a container: "
				      "ask on the host, where %s is",
				      dir, SOCKETS_CONTROL);
	return report_failure("cannot connect to %s/%s: %s; %s%s", dir, name, strerror(-*fd),
			      session_advice(*fd),
			      session->takes_db && *fd != -EAGAIN ? ", or use --db FILE" : "");
}

static int open_running(const char *dir, enum session_mode mode, struct session *session)
{
	if (!realpath(dir, session->dir))
		snprintf(session->dir, sizeof(session->dir), "%s", dir);
	if (mode != SESSION_INGEST)
		return STATUS_OK;
	int fd;
	int status = connect_to(session, dir, SOCKETS_INGEST, &fd);
	if (status == STATUS_OK)
		close(fd);
	return status;
}

static int open_private(const char *db, enum session_mode mode, struct session *session)
{
	if (mode != SESSION_INGEST && access(db, F_OK) < 0)
		return report_failure("cannot open %s: %s", db, strerror(errno));
	session->db = db;
	const char *flags[PRIVATE_DAEMON_MAX_FLAGS] = {"--db", db,
						       mode == SESSION_READ ? "--read-only" : NULL};
	return private_daemon_start(flags, session->dir);
}

static int open_fleet(const struct invocation *invocation, struct session *session)
{
	const char *flags[PRIVATE_DAEMON_MAX_FLAGS] = {"--clickhouse", invocation->clickhouse};
	size_t count = 2;
	if (invocation->clickhouse_credentials) {
		flags[count++] = "--clickhouse-credentials";
		flags[count++] = invocation->clickhouse_credentials;
	}
	if (invocation->clickhouse_ca) {
		flags[count++] = "--clickhouse-ca";
		flags[count++] = invocation->clickhouse_ca;
	}
	session->db = invocation->clickhouse;
	session->fleet = true;
	return private_daemon_start(flags, session->dir);
}

static int open_daemon(const struct invocation *invocation, enum session_mode mode,
		       struct session *session)
{
	*session = (struct session){.invocation = invocation,
				    .timeout_ms = -1,
				    .fleet = invocation->common[COMMON_FLEET] != NULL};
	session->takes_db = !session->fleet && mode != SESSION_LIVE && mode != SESSION_FLEET;
	if (invocation->clickhouse)
		return open_fleet(invocation, session);
	if (invocation->db && mode == SESSION_LIVE)
		return report_usage("%s speaks to running programs through their daemon, "
				    "so it cannot take --db",
				    invocation->command->name);
	if (invocation->db && mode == SESSION_FLEET)
		return report_usage("%s works on ClickHouse, so it cannot take --db",
				    invocation->command->name);
	if (invocation->db)
		return open_private(invocation->db, mode, session);

	const char *dir = invocation->dir ? invocation->dir : sockets_dir();
	if (invocation->dir || mode == SESSION_LIVE ||
	    session_socket_exists(dir, SOCKETS_CONTROL) ||
	    session_socket_exists(dir, SOCKETS_INGEST))
		return open_running(dir, mode, session);

	if (session->fleet || mode == SESSION_FLEET)
		return report_failure("no daemon in %s to ask the fleet through; "
				      "give --clickhouse URL to ask it directly",
				      dir);
	const char *db;
	int status = default_db_choose(dir, mode == SESSION_INGEST, mode == SESSION_READ, &db);
	return status == STATUS_OK ? open_private(db, mode, session) : status;
}

int session_open(const struct invocation *invocation, enum session_mode mode,
		 struct session *session)
{
	bool analyses = mode == SESSION_ANALYSE;
	int status = open_daemon(invocation, analyses ? SESSION_READ : mode, session);
	/* Both only save time, so the command does without one that it cannot have. */
	if (status == STATUS_OK && analyses && session->fleet) {
		/* Large answers follow each other, and fresh pages for each would be slow. */
		mallopt(M_MMAP_THRESHOLD, 8 << 20);
		mallopt(M_TRIM_THRESHOLD, 32 << 20);
		session->early = calloc(1, sizeof(*session->early));
		if (getrandom(&session->command_id, sizeof(session->command_id), GRND_NONBLOCK) < 0)
			session->command_id = 0;
	}
	return status;
}

int session_close(struct session *session, int status)
{
	if (session->early)
		early_requests_release(session->early);
	free(session->early);
	session->early = NULL;
	int stopped = session->db ? private_daemon_stop() : STATUS_OK;
	return status == STATUS_OK ? stopped : status;
}

static int report_broken(const struct session *session, int rc)
{
	const char *place = session->db ? session->db : session->dir;
	if (rc == -ECONNRESET)
		return report_failure("the daemon of %s went away before its answer was complete",
				      place);
	if (rc == -ETIMEDOUT)
		return report_failure("the daemon of %s does not answer", place);
	return report_failure("cannot read the answer of the daemon of %s: %s", place,
			      strerror(-rc));
}

static int report_refusal(const struct session *session, const Kprof__Error *error)
{
	if (session->has_fallback && error->code == ENOTSUP)
		return STATUS_UNKNOWN_REQUEST;
	report_note("%s", error->message);
	if (error->ask_nodes) {
		struct buffer command = {0};
		command_text_for_node(&command, session->invocation);
		if (!command.failed)
			report_note("run this on the node: %.*s", (int)command.length,
				    (const char *)command.data);
		buffer_release(&command);
	}
	return error->code == EINVAL || error->code == ENOTSUP ? STATUS_USAGE : STATUS_FAILED;
}

/* A private daemon has said that it is ready, and ends with this process. */
static int handover_timeout_ms(const struct session *session)
{
	if (session->timeout_ms >= 0)
		return session->timeout_ms;
	return session->db ? -1 : HANDOVER_TIMEOUT_MS;
}

static int report_unread(const struct session *session, int fd)
{
	return report_failure("the daemon of %s does not answer: %s", session->db ?: session->dir,
			      handover_advice(fd));
}

/* Returns STATUS_OK once the daemon has begun to answer, or is known to be working on it. */
static int await_answer(const struct session *session, int fd)
{
	struct pollfd waiting[] = {{.fd = fd, .events = POLLIN},
				   {.fd = STDIN_FILENO, .events = POLLIN}};
	for (;;) {
		int ready = poll(waiting, session->yields_to_input ? 2 : 1,
				 handover_timeout_ms(session));
		if (ready > 0 && waiting[0].revents)
			return STATUS_OK;
		if (ready != 0 && session->yields_to_input)
			return STATUS_INTERRUPTED;
		if (ready < 0 && errno != EINTR)
			return report_broken(session, -errno);
		if (ready == 0 && handover_is_unread(fd))
			return report_unread(session, fd);
		if (ready == 0 && session->timeout_ms >= 0)
			return report_broken(session, -ETIMEDOUT);
	}
}

/* The replies that `reader` does not have yet come on `fd`. */
static int take_replies(const struct session *session, int fd, struct frame_reader *reader,
			session_reply_fn *take, void *context)
{
	int status = STATUS_OK;
	for (bool first = true, last = false; status == STATUS_OK && !last; first = false) {
		struct cursor payload;
		int rc =
			frame_receive(fd, reader, LIMIT_FRAME_BYTES, session->timeout_ms, &payload);
		Kprof__Reply *reply =
			rc < 0 ? NULL : kprof__reply__unpack(NULL, payload.remaining, payload.data);
		if (!reply) {
			status = report_broken(session, rc < 0 ? rc : -EBADMSG);
			break;
		}
		last = reply->coverage;
		if (reply->error && first && session->is_crowded &&
		    refusal_is_for_room(reply->error))
			status = STATUS_CROWDED_OUT;
		else if (reply->error)
			status = report_refusal(session, reply->error);
		else if (reply->coverage && caveats_from_warnings(reply->coverage) < 0)
			status = report_no_memory();
		else
			status = take(context, &reply);
		kprof__reply__free_unpacked(reply, NULL);
	}
	return status;
}

static int send_request(const struct session *session, const Kprof__Request *request,
			session_reply_fn *take, void *context)
{
	int fd;
	int status = connect_to(session, session->dir, SOCKETS_CONTROL, &fd);
	if (status != STATUS_OK)
		return status;
	struct frame_reader reader = {0};
	int rc = handover_send(fd, request, handover_timeout_ms(session));
	/* A daemon that closed early may have said why. */
	if (rc == 0 || rc == -ECONNRESET)
		status = await_answer(session, fd)
				 ?: take_replies(session, fd, &reader, take, context);
	else if (rc == -EHOSTDOWN)
		status = report_unread(session, fd);
	else
		status = report_failure("cannot send the request: %s", strerror(-rc));
	frame_reader_release(&reader);
	close(fd);
	return status;
}

/* An older daemon refuses the fields that only save time, and is then asked without them. */
static int send_to_any_release(const struct session *session, Kprof__Request *request,
			       session_reply_fn *take, void *context)
{
	bool is_query = request->command_case == KPROF__REQUEST__COMMAND_QUERY;
	if (!request->has_command_id && !(is_query && session->fleet))
		return send_request(session, request, take, context);
	struct session trying = *session;
	trying.has_fallback = true;
	int status = send_request(&trying, request, take, context);
	if (status != STATUS_UNKNOWN_REQUEST)
		return status;
	request->has_command_id = false;
	if (is_query) {
		Kprof__QueryRequest *query = request->query;
		query->has_may_pack = query->has_only_durations = false;
		query->has_no_coverage = query->has_no_extremes = false;
		query->n_metrics = 0;
	}
	return send_request(session, request, take, context);
}

/* A command must not fail for the room that its own early requests take. */
static int send_beside_early_ones(const struct session *session, Kprof__Request *request,
				  session_reply_fn *take, void *context)
{
	struct session trying = *session;
	trying.is_crowded = session->early && early_requests_are_under_way(session->early);
	int status = send_to_any_release(&trying, request, take, context);
	if (status != STATUS_CROWDED_OUT)
		return status;
	early_requests_await_all(session->early);
	return send_to_any_release(session, request, take, context);
}

/* Nor must it fail for the room that its other threads take. */
static int send_beside_other_threads(const struct session *session, Kprof__Request *request,
				     session_reply_fn *take, void *context)
{
	struct session trying = *session;
	trying.is_crowded = true;
	pthread_rwlock_rdlock(session->of_threads);
	int status = send_to_any_release(&trying, request, take, context);
	pthread_rwlock_unlock(session->of_threads);
	if (status != STATUS_CROWDED_OUT)
		return status;
	pthread_rwlock_wrlock(session->of_threads);
	status = send_to_any_release(session, request, take, context);
	pthread_rwlock_unlock(session->of_threads);
	return status;
}

static int ask(const struct session *session, Kprof__Request *request, const struct buffer *key,
	       session_reply_fn *take, void *context)
{
	struct early_request *early =
		session->early ? early_requests_find(session->early, key) : NULL;
	if (session->asks_ahead) {
		if (session->early && !early)
			early_requests_send(session->early, key, session->dir, request);
		return STATUS_ASKED_AHEAD;
	}
	if (session->of_threads)
		return send_beside_other_threads(session, request, take, context);
	int status = early && early->fd >= 0 ? await_answer(session, early->fd) : STATUS_OK;
	if (status != STATUS_OK)
		return status;
	if (!early || !early_request_complete(early))
		return send_beside_early_ones(session, request, take, context);
	struct frame_reader frames = early->frames;
	return take_replies(session, -1, &frames, take, context);
}

int session_request(const struct session *session, Kprof__Request *request,
		    const struct filter_list *filters, session_reply_fn *take, void *context)
{
	request->version = PROTOCOL_VERSION;
	request->has_fleet = request->fleet = session->fleet;
	request->has_command_id = session->command_id != 0;
	request->command_id = session->command_id;
	/* The key lacks the end of a relative window, which differs each time. */
	struct buffer key = {0};
	request->n_filters = filters->count;
	request->filters = filters->items;
	if (session->early && frame_append(&key, &request->base) < 0)
		key.failed = true;
	buffer_append(&key, &filters->ends_now, sizeof(filters->ends_now));

	struct filter_list sent = {0};
	int status = filter_list_for_request(&sent, filters, clock_wall_ns());
	request->n_filters = sent.count;
	request->filters = sent.items;
	if (status == STATUS_OK)
		status = ask(session, request, &key, take, context);
	request->n_filters = 0;
	request->filters = NULL;
	filter_list_release(&sent);
	buffer_release(&key);
	return status;
}
