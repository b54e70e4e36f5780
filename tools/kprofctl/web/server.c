/*
 * Opens the dashboard's socket, prints its address and runs the HTTP server until a signal comes.
 */
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "proto/util/address.h"
#include "proto/util/dynamic/httpd.h"
#include "proto/util/dynamic/httpd_slots.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/web/routes.h"
#include "tools/kprofctl/web/web.h"

#define MAX_CONNECTIONS 256U
#define IDLE_SECONDS 30U
/* A filter may be a kernel's full name, and each of its bytes may take three in an address. */
#define REQUEST_BYTES ((size_t)128 << 10)

static int resolve(const char *text, struct addrinfo **addresses)
{
	struct address address;
	/* Listening on every interface must be asked for by its address. */
	if (address_parse(text, &address) < 0 || !*address.host)
		return report_usage("--listen: '%s' is not ADDR:PORT, "
				    "such as 127.0.0.1:8080, [::1]:8080 or 0.0.0.0:8080",
				    text);
	char port[NI_MAXSERV];
	snprintf(port, sizeof(port), "%u", address.port);
	const struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
	int error = getaddrinfo(address.host, port, &hints, addresses);
	if (error)
		return report_failure("--listen: cannot find %s: %s", address.host,
				      gai_strerror(error));
	return STATUS_OK;
}

/* Returns a listening descriptor, or a negative errno. */
static int listen_at(const struct addrinfo *address)
{
	int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0)
		return -errno;
	if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
	    bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
		return fd;
	int rc = -errno;
	close(fd);
	return rc;
}

static int open_listener(const char *given, int *fd)
{
	const char *text = given ?: WEB_DEFAULT_LISTEN;
	struct addrinfo *addresses;
	int status = resolve(text, &addresses);
	if (status != STATUS_OK)
		return status;
	*fd = listen_at(addresses);
	for (const struct addrinfo *next = addresses->ai_next; next && *fd < 0;
	     next = next->ai_next)
		*fd = listen_at(next);
	if (*fd == -EADDRINUSE && !given) {
		report_note("%s is taken, so using another port", text);
		((struct sockaddr_in *)addresses->ai_addr)->sin_port = 0;
		*fd = listen_at(addresses);
	}
	freeaddrinfo(addresses);
	return *fd < 0 ? report_failure("cannot listen on %s: %s", text, strerror(-*fd))
		       : STATUS_OK;
}

/* `token` is NULL if it must stay out of logs. */
static int announce(int fd, const char *token)
{
	struct sockaddr_storage address = {0};
	socklen_t bytes = sizeof(address);
	char host[NI_MAXHOST];
	char port[NI_MAXSERV];
	if (getsockname(fd, (struct sockaddr *)&address, &bytes) < 0 ||
	    getnameinfo((struct sockaddr *)&address, bytes, host, sizeof(host), port, sizeof(port),
			NI_NUMERICHOST | NI_NUMERICSERV) != 0)
		return report_failure("cannot tell which address it listens on");
	if (strncmp(host, "127.", 4) != 0 && strcmp(host, "::1") != 0)
		report_note("this is plain HTTP beyond loopback, "
			    "so the token and the data cross the network unencrypted; "
			    "a tunnel or a TLS proxy protects them");
	if (strcmp(host, "0.0.0.0") == 0 || strcmp(host, "::") == 0)
		gethostname(host, sizeof(host));

	bool v6 = strchr(host, ':');
	printf("http://%s%s%s:%s/%s%s\n", v6 ? "[" : "", host, v6 ? "]" : "", port,
	       token ? "?token=" : "", token ?: "");
	if (fflush(stdout) != 0)
		return report_failure("cannot write the address: %s", strerror(errno));
	if (isatty(STDERR_FILENO))
		report_note("open that address in a browser; Ctrl-C ends the dashboard");
	return STATUS_OK;
}

/* A signal that was ignored at the start, as under nohup, stays ignored. */
static void block_ending_signals(sigset_t *ending)
{
	static const int numbers[] = {SIGHUP, SIGINT, SIGTERM, 0};
	sigemptyset(ending);
	for (const int *number = numbers; *number; number++) {
		struct sigaction old;
		if (sigaction(*number, NULL, &old) == 0 && old.sa_handler != SIG_IGN)
			sigaddset(ending, *number);
	}
	sigprocmask(SIG_BLOCK, ending, NULL);
}

static enum MHD_Result handle(void *site, struct MHD_Connection *connection, const char *path,
			      const char *method, const char *version, const char *upload,
			      size_t *upload_bytes, void **state)
{
	httpd_slots_set_busy(connection, true);
	enum MHD_Result result =
		routes_handle(site, connection, path, method, version, upload, upload_bytes, state);
	httpd_slots_set_busy(connection, false);
	return result;
}

/* The HTTP server takes ownership of the descriptor. */
static int serve(struct site *site, int fd, const char *shown_token)
{
	sigset_t ending;
	block_ending_signals(&ending);
	struct httpd_slots slots = {MAX_CONNECTIONS, MAX_CONNECTIONS, PTHREAD_MUTEX_INITIALIZER,
				    NULL};
	struct MHD_Daemon *server = httpd.start_daemon(
		MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC, 0, NULL,
		NULL, handle, site, MHD_OPTION_LISTEN_SOCKET, fd, HTTPD_SLOTS_OPTIONS(&slots),
		MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
		REQUEST_BYTES, MHD_OPTION_END);
	if (!server)
		return report_failure("cannot start the HTTP server: %s", strerror(errno));
	int status = announce(fd, shown_token);
	int number;
	if (status == STATUS_OK)
		sigwait(&ending, &number);
	/* It shuts the connections down, which ends their commands. */
	httpd.stop_daemon(server);
	return status;
}

int web_serve(const struct invocation *invocation)
{
	const char *problem = httpd_load();
	if (problem)
		return report_failure("the dashboard needs libmicrohttpd: %s", problem);
	struct site site;
	int fd = -1;
	int status = access_setup(&site.access, invocation);
	if (status == STATUS_OK)
		status = open_listener(invocation_flag(invocation, WEB_LISTEN), &fd);
	if (status != STATUS_OK)
		return status;

	status = api_open(&site.api, invocation);
	if (status == STATUS_OK)
		status = serve(&site, fd,
			       invocation_flag(invocation, WEB_TOKEN_FILE) ? NULL
									   : site.access.token);
	else
		close(fd);
	api_close(&site.api);
	return status;
}
