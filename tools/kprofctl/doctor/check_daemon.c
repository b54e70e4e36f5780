/* Checks the daemon's sockets and their permissions, its store, and its connected sources. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/util/text_buffer.h"
#include "proto/wire/gap_reasons.h"
#include "proto/wire/sockets.h"
#include "proto/wire/source_state.h"
#include "tools/kprofctl/doctor/findings.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/views/source_warnings.h"

#define RECENT_RECOVERY_NS (7 * DAY_NS)
#define ANSWER_TIMEOUT_MS 5000
#define MAX_SOURCES_NAMED 8

static bool check_socket(struct findings *findings, const char *check, const char *dir,
			 const char *name)
{
	int fd = sockets_connect(dir, name, SOCK_NONBLOCK);
	if (fd < 0) {
		findings_add(findings, VERDICT_FAULT, check, session_advice(fd),
			     "cannot connect to %s/%s: %s", dir, name, strerror(-fd));
		return false;
	}
	close(fd);
	findings_add(findings, VERDICT_OK, check, NULL, "%s/%s takes connections", dir, name);
	return true;
}

static void check_permissions(struct findings *findings, const char *dir)
{
	static const struct {
		const char *name;
		mode_t needed;
	} steps[] = {{".", S_IXOTH}, {SOCKETS_INGEST_DIR, S_IXOTH}, {SOCKETS_INGEST, S_IWOTH}};

	for (size_t i = 0; i < ARRAY_LENGTH(steps); i++) {
		char path[PATH_MAX + sizeof(SOCKETS_INGEST)];
		struct stat status;
		snprintf(path, sizeof(path), "%s/%s", dir, steps[i].name);
		if (stat(path, &status) == 0 && !(status.st_mode & steps[i].needed)) {
			findings_add(findings, VERDICT_WARNING, "permissions",
				     "if they should, give the folders mode 755 and the socket 666",
				     "%s has mode %03o, so other users' programs cannot report",
				     path, status.st_mode & ACCESSPERMS);
			return;
		}
	}
	findings_add(findings, VERDICT_OK, "permissions", NULL, "every user's programs may report");
}

static void check_store(struct findings *findings, const Kprof__DaemonStatus *daemon, bool shared)
{
	if (daemon->write_error)
		findings_add(findings, VERDICT_FAULT, "store",
			     "free space on that disk or repair it; kprofd then resumes by itself",
			     "nothing is being stored in %s: %s", daemon->database,
			     daemon->write_error);
	else
		findings_add(findings, VERDICT_OK, "store", NULL, "%s holds %s", daemon->database,
			     units_bytes(daemon->disk_bytes).text);
	if (daemon->recovery && daemon->recovery_ns + RECENT_RECOVERY_NS > clock_wall_ns())
		findings_add(
			findings, VERDICT_WARNING, "store",
			"if nobody meant that, check the disk and what else writes to that folder",
			"at %s, %s %s", units_local(daemon->recovery_ns, "%F %R", 0).text,
			daemon->database, daemon->recovery);
	if (daemon->policy_error)
		findings_add(findings, VERDICT_FAULT, "policy",
			     "remove the cause, and check the rules with 'kprofctl policy'", "%s",
			     daemon->policy_error);
	if (daemon->set_aside_bytes)
		findings_add(findings, VERDICT_WARNING, "store",
			     "move them elsewhere to keep them, or delete them",
			     "damaged files of %s are set aside as %s.damaged-*",
			     units_bytes(daemon->set_aside_bytes).text, daemon->database);

	struct stat status;
	if (shared && daemon->database[0] == '/' && stat(daemon->database, &status) == 0 &&
	    (status.st_mode & S_IROTH))
		findings_add(findings, VERDICT_WARNING, "permissions", "give it mode 600",
			     "%s has mode %03o, and whoever reads it sees every user's work",
			     daemon->database, status.st_mode & ACCESSPERMS);
	if (strcmp(daemon->version, KPROF_VERSION_TEXT) != 0)
		findings_add(findings, VERDICT_WARNING, "version",
			     "restart kprofd after an upgrade", "kprofd is %s and kprofctl is %s",
			     daemon->version, KPROF_VERSION_TEXT);
}

static void add_warning(const char *text, const char *advice, void *findings)
{
	findings_add(findings, VERDICT_WARNING, "sources' CUPTI", advice, "%s", text);
}

static void check_sources(struct findings *findings, const struct sources *sources)
{
	struct buffer text = {0};
	for (size_t i = 0, named = 0; i < sources->connected_count && named < MAX_SOURCES_NAMED;
	     i++) {
		buffer_clear(&text);
		source_describe_trouble(&text, sources->items[i]);
		if (text.length == 0 || gap_is_by_policy(sources->items[i]->reason))
			continue;
		named++;
		bool paused =
			source_state_of(sources->items[i]) == KPROF__SOURCE_STATE__SOURCE_PAUSED;
		findings_add(findings, VERDICT_WARNING, "sources",
			     paused ? "'kprofctl resume' ends the pause"
				    : "if it should be traced, remove the cause and start it again",
			     "%s", text_finish(&text));
	}
	buffer_release(&text);
	source_warnings_summarise(sources, sources->connected_count, add_warning, findings);
}

static void check_answers(struct findings *findings, const struct invocation *invocation)
{
	struct session session;
	struct sources sources = {0};
	int status = session_open(invocation, SESSION_READ, &session);
	if (status == STATUS_OK) {
		session.timeout_ms = ANSWER_TIMEOUT_MS;
		status = sources_fetch(&session, &invocation->filters, &sources);
		status = session_close(&session, status);
	}
	if (status == STATUS_OK && sources.daemon) {
		check_store(findings, sources.daemon, !invocation->db);
		check_sources(findings, &sources);
	} else if (invocation->db) {
		findings_add(findings, VERDICT_FAULT, "store", "see the message on stderr",
			     "%s cannot be read", invocation->db);
	} else {
		findings_add(findings, VERDICT_FAULT, "store", "see kprofd's log, and restart it",
			     "the daemon does not give its status");
	}
	sources_release(&sources);
}

void check_daemon(struct findings *findings, const struct invocation *invocation)
{
	if (invocation->db) {
		check_answers(findings, invocation);
		return;
	}
	const char *dir = invocation->dir ? invocation->dir : sockets_dir();
	bool has_control = session_socket_exists(dir, SOCKETS_CONTROL);
	if (!has_control && !session_socket_exists(dir, SOCKETS_INGEST)) {
		findings_add(findings, VERDICT_FAULT, "daemon",
			     "start kprofd ('systemctl start kprofd'), or name its folder in "
			     "KPROF_DIR; 'kprofctl run' and 'kprofctl import' work without it",
			     "there is no socket in %s", dir);
		return;
	}

	if (check_socket(findings, "ingest socket", dir, SOCKETS_INGEST))
		check_permissions(findings, dir);
	if (!has_control)
		findings_add(findings, VERDICT_WARNING, "control socket",
			     "that is right in a container; ask your questions on the host",
			     "there is no %s in %s", SOCKETS_CONTROL, dir);
	else if (check_socket(findings, "control socket", dir, SOCKETS_CONTROL))
		check_answers(findings, invocation);
}
