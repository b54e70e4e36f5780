/*
 * Starts the daemon's parts, runs the event loop, handles signals, and stops the parts again.
 *
 * The loop's thread accepts connections and reads what sources send. The writer, each control
 * connection, the metrics server and the fleet's sender have threads of their own. The writer and
 * the control threads hand results to the loop's thread as loop tasks.
 */
#include "daemon/server.h"

#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/host_claim.h"
#include "daemon/base/log.h"
#include "daemon/base/supervisor.h"
#include "daemon/control/control.h"
#include "daemon/failed_start.h"
#include "daemon/ingest/ingest.h"
#include "daemon/listeners.h"
#include "proto/util/array.h"

static const int handled_signals[] = {SIGTERM, SIGINT, SIGHUP};

struct server {
	const struct flags *flags;
	struct config config;
	uv_loop_t loop;
	struct loop_queue loop_queue;
	uv_signal_t signals[ARRAY_LENGTH(handled_signals)];
	uv_timer_t watchdog;
	uv_poll_t stdin_poll;
	struct listeners listeners;
	/* Without a writer there is no ingest either. */
	struct backends backends;
	struct control *control;
	struct metrics *metrics;
	bool stopping;
};

static void stop(struct server *server)
{
	if (server->stopping)
		return;
	server->stopping = true;
	supervisor_notify("STOPPING=1");
	uv_stop(&server->loop);
}

static void reload(struct server *server)
{
	supervisor_notify("RELOADING=1");
	struct failure failure = {0};
	struct config config;
	if (config_load(server->flags, &config, &failure) < 0) {
		log_error("%s; keeping the settings as they were", failure.message);
	} else {
		if (strcmp(config.db, server->config.db) != 0 ||
		    strcmp(config.dir, server->config.dir) != 0)
			log_error("a new db or dir takes effect only after a restart");
		if (memcmp(&config.fleet, &server->config.fleet, sizeof(config.fleet)) != 0)
			log_error("new settings for the fleet take effect only after a restart");
		server->config.retention = config.retention;
		server->config.admin_group = config.admin_group;
		struct retention retention = config_retention(&config, server->backends.file);
		writer_set_classes(server->backends.writer, config.class_patterns);
		writer_set_retention(server->backends.writer, &retention);
		metrics_reload(server->metrics, &config.metrics);
		log_info("reloaded the configuration");
	}
	supervisor_notify("READY=1");
}

static void on_signal(uv_signal_t *handle, int number)
{
	struct server *server = handle->loop->data;
	if (number != SIGHUP || server->config.is_private)
		stop(server);
	else if (!server->stopping)
		reload(server);
}

static void on_watchdog(uv_timer_t *timer)
{
	(void)timer;
	supervisor_notify("WATCHDOG=1");
}

/* A private daemon stops when its stdin closes, so it ends with the kprofctl that started it. */
static void on_stdin(uv_poll_t *poll, int status, int events)
{
	(void)events;
	char ignored[256];
	ssize_t bytes = status < 0 ? 0 : read(STDIN_FILENO, ignored, sizeof(ignored));
	if (bytes > 0 || (bytes < 0 && (errno == EAGAIN || errno == EINTR)))
		return;
	uv_poll_stop(poll);
	stop(poll->loop->data);
}

static void on_connection(void *context, enum socket_role role, int fd)
{
	struct server *server = context;
	struct peer peer;
	if (peer_identify(fd, server->config.admin_group, &peer) < 0)
		close(fd);
	else if (role == SOCKET_INGEST)
		ingest_accept(server->backends.ingest, fd, &peer);
	else
		control_accept(server->control, fd, &peer);
}

static void prepare_process(void)
{
	signal(SIGPIPE, SIG_IGN);
	/* A limit on file size is then an I/O error like any other. */
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < files.rlim_max) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
}

static int watch_process(struct server *server, struct failure *failure)
{
	int rc = loop_queue_init(&server->loop_queue, &server->loop);
	for (size_t i = 0; rc == 0 && i < ARRAY_LENGTH(handled_signals); i++) {
		rc = uv_signal_init(&server->loop, &server->signals[i]);
		if (rc == 0)
			rc = uv_signal_start(&server->signals[i], on_signal, handled_signals[i]);
	}
	uint64_t watchdog_us = supervisor_watchdog_us();
	if (rc == 0 && !server->config.is_private && watchdog_us) {
		uv_timer_init(&server->loop, &server->watchdog);
		rc = uv_timer_start(&server->watchdog, on_watchdog, 0, watchdog_us / 3000 + 1);
	}
	if (rc < 0 || !server->config.is_private)
		return failure_from_code(failure, rc);
	if (uv_poll_init(&server->loop, &server->stdin_poll, STDIN_FILENO) < 0)
		return failure_set(failure, -EINVAL, "with --private, stdin must be a pipe");
	return failure_from_code(failure,
				 uv_poll_start(&server->stdin_poll, UV_READABLE, on_stdin));
}

static int open_store(struct server *server, struct failure *failure)
{
	const struct config *config = &server->config;
	struct backends *backends = &server->backends;
	if (config->is_private && !server->flags->db)
		return 0;
	enum file_mode mode = FILE_EXCLUSIVE;
	if (server->flags->read_only)
		mode = FILE_READ_ONLY;
	else if (config->is_private)
		mode = FILE_SHARED;
	if (mode == FILE_EXCLUSIVE) {
		char path[PATH_MAX];
		mkdir(dirname(memcpy(path, config->db, PATH_MAX)), 0700);
	}
	if (host_claim_take(config->db, mode == FILE_READ_ONLY, failure) < 0)
		return failure->code;
	if (file_open(config->db, mode, &backends->file, failure) < 0 || mode == FILE_READ_ONLY)
		return failure->code;

	struct retention retention = config_retention(config, backends->file);
	if (writer_start(backends->file, &retention,
			 config->has_classes ? config->class_patterns : NULL,
			 metrics_observer(server->metrics), &server->loop_queue, &backends->writer,
			 failure) < 0)
		return failure->code;
	backends->ingest = ingest_new(&server->loop, &server->loop_queue, backends->writer);
	return failure_from_code(failure, backends->ingest ? 0 : -ENOMEM);
}

/* A private daemon serves one user's own command, so the node's policy is not for it. */
static int load_policy(struct server *server, struct failure *failure)
{
	const struct config *config = &server->config;
	struct backends *backends = &server->backends;
	if (config->is_private || !backends->ingest)
		return 0;
	backends->policy =
		policy_keeper_new(config->db, config->dir, *config->fleet.clickhouse.url);
	if (!backends->policy)
		return failure_from_code(failure, -ENOMEM);
	ingest_follow_policy(backends->ingest, backends->policy);
	return 0;
}

static void check_credentials(const char *path)
{
	struct stat status;
	if (*path && stat(path, &status) == 0 && status.st_mode & S_IROTH)
		log_error("%s is open to every user, who can then read and overwrite all jobs in "
			  "the fleet: give it mode 600",
			  path);
}

/* A private daemon asks the fleet, but sends it nothing. */
static int join_fleet(struct server *server, struct failure *failure)
{
	const struct fleet_settings *settings = &server->config.fleet;
	struct backends *backends = &server->backends;
	if (!*settings->clickhouse.url)
		return 0;
	backends->clickhouse = &settings->clickhouse;
	if (clickhouse_set_up(failure) < 0 || server->config.is_private)
		return failure->code;
	check_credentials(settings->clickhouse.credentials);
	return fleet_start(settings, backends->file, backends->writer, backends->policy,
			   &backends->fleet, failure);
}

static int start(struct server *server, struct failure *failure)
{
	struct listeners *listeners = &server->listeners;
	/* A private daemon may have inherited the variables of a service that it is no part of. */
	if (server->config.is_private)
		unsetenv("NOTIFY_SOCKET");
	if (supervisor_set_up(failure) < 0 ||
	    listeners_claim(listeners, server->config.dir, failure) < 0 ||
	    watch_process(server, failure) < 0 ||
	    metrics_open(&server->config.metrics, &server->metrics, failure) < 0 ||
	    open_store(server, failure) < 0 || load_policy(server, failure) < 0 ||
	    join_fleet(server, failure) < 0)
		return failure->code;
	server->control = control_new(&server->backends, &server->loop_queue);
	if (!server->control)
		return failure_from_code(failure, -ENOMEM);
	const struct backends *backends = &server->backends;
	struct metrics_subjects subjects = {backends->file, backends->writer, backends->fleet};
	if (metrics_start(server->metrics, subjects, failure) < 0 ||
	    listeners_start(listeners, &server->loop, server->backends.ingest != NULL,
			    on_connection, server, failure) < 0)
		return failure->code;

	if (backends->policy)
		policy_keeper_start(backends->policy);
	if (server->backends.file)
		log_info("version %s, storing in %s, listening in %s", KPROF_VERSION_TEXT,
			 server->backends.file->path, server->config.dir);
	supervisor_notify("READY=1");
	if (server->config.is_private && (puts("ready") < 0 || fflush(stdout) != 0))
		stop(server);
	return 0;
}

static void close_handle(uv_handle_t *handle, void *context)
{
	(void)context;
	if (!uv_is_closing(handle))
		uv_close(handle, NULL);
}

static void finish(struct server *server, struct failure *failure)
{
	struct backends *backends = &server->backends;
	server->stopping = true;
	listeners_close(&server->listeners);
	metrics_stop(server->metrics);
	control_stop(server->control);
	ingest_stop(backends->ingest);
	writer_hurry(backends->writer);
	while (control_is_busy(server->control) || ingest_is_busy(backends->ingest))
		uv_run(&server->loop, UV_RUN_ONCE);
	fleet_finish(backends->fleet);
	writer_finish(backends->writer, failure);

	/* Closing the handles brings back the signals' default actions. */
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	uv_walk(&server->loop, close_handle, NULL);
	while (uv_run(&server->loop, UV_RUN_DEFAULT))
		continue;
	metrics_free(server->metrics);
	control_free(server->control);
	ingest_free(backends->ingest);
	policy_keeper_free(backends->policy);
	file_free(backends->file);
	host_claim_release();
}

int server_run(const struct flags *flags, const struct config *config, struct failure *failure)
{
	prepare_process();
	struct server server = {.flags = flags, .config = *config};
	if (failure_from_code(failure, uv_loop_init(&server.loop)) < 0)
		return failure->code;
	server.loop.data = &server;
	if (start(&server, failure) == 0)
		uv_run(&server.loop, UV_RUN_DEFAULT);
	else if (!config->is_private)
		failed_start_tell_clients(failure);
	finish(&server, failure);
	uv_loop_close(&server.loop);
	if (failure->code == 0)
		log_info("stopped");
	return failure->code;
}
