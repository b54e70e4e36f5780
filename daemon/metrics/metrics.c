/* The HTTP server behind /metrics. Its thread builds a page for each scrape. */
#include "daemon/metrics/metrics.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/metrics/page.h"
#include "daemon/store/write/writer.h"
#include "proto/util/address.h"
#include "proto/util/clock.h"
#include "proto/util/dynamic/httpd_slots.h"

/* Each connection may hold a page in memory. One address cannot take all connections. */
#define MAX_CONNECTIONS 64U
#define MAX_CONNECTIONS_PER_ADDRESS 16U
#define IDLE_TIMEOUT_S 10U
/* However often it is scraped, the store is read no more often than this. */
#define SOURCES_INTERVAL_NS (250 * MILLISECOND_NS)
#define ADDRESS_TEXT_BYTES (INET6_ADDRSTRLEN + 8)

struct metrics {
	union metrics_address address;
	atomic_bool hide_kernel_names;
	uint64_t start_ns;
	struct counters *counters;
	struct metrics_subjects subjects;
	/* The server owns the socket once it has started, and this is then -1. */
	int socket;
	struct MHD_Daemon *server;
	struct httpd_slots slots;

	/* Only the server's thread uses the fields from here on. */
	struct counts counts;
	/* `sources` has this many series of kprof_job_info. */
	size_t job_series;
	struct buffer sources;
	uint64_t sources_due_ns;
	bool reading_fails;
};

/* Names other than localhost are refused, so that the daemon's start never waits for DNS. */
static bool set_host(union metrics_address *address, const struct address *parsed)
{
	address->any.sa_family = parsed->bracketed ? AF_INET6 : AF_INET;
	if (parsed->bracketed)
		return inet_pton(AF_INET6, parsed->host, &address->v6.sin6_addr) == 1;
	const char *host = strcmp(parsed->host, "localhost") == 0 ? "127.0.0.1" : parsed->host;
	return !*host || inet_pton(AF_INET, host, &address->v4.sin_addr) == 1;
}

static in_port_t *port_of(union metrics_address *address)
{
	return address->any.sa_family == AF_INET6 ? &address->v6.sin6_port : &address->v4.sin_port;
}

const char *metrics_parse_address(const char *text, void *address)
{
	memset(address, 0, sizeof(union metrics_address));
	if (strcmp(text, "off") == 0)
		return NULL;
	struct address parsed;
	if (address_parse(text, &parsed) < 0 || !set_host(address, &parsed))
		return "an IP address and a port, such as 127.0.0.1:9477, 0.0.0.0:9477 or "
		       "[::]:9477, or 'off'";
	*port_of(address) = htons(parsed.port);
	return NULL;
}

const char *metrics_parse_kernel_names(const char *text, void *hide)
{
	*(bool *)hide = strcmp(text, "off") == 0;
	return *(bool *)hide || strcmp(text, "on") == 0 ? NULL : "'on' or 'off'";
}

static const char *describe(union metrics_address address, char out[ADDRESS_TEXT_BYTES])
{
	bool v6 = address.any.sa_family == AF_INET6;
	char host[INET6_ADDRSTRLEN] = "";
	inet_ntop(address.any.sa_family,
		  v6 ? (void *)&address.v6.sin6_addr : (void *)&address.v4.sin_addr, host,
		  sizeof(host));
	snprintf(out, ADDRESS_TEXT_BYTES, v6 ? "[%s]:%u" : "%s:%u", host,
		 ntohs(*port_of(&address)));
	return out;
}

static void refresh_sources(struct metrics *metrics)
{
	if (clock_steady_ns() < metrics->sources_due_ns && !metrics->sources.failed)
		return;
	struct failure failure = {0};
	buffer_clear(&metrics->sources);
	/* While nothing can be stored, a job only looks silent. */
	struct writer_state writer = writer_state(metrics->subjects.writer);
	uint64_t stored_ns = writer.failure.code ? 0 : clock_wall_ns() - writer.wait_ns;
	int series =
		page_add_sources(&metrics->sources, metrics->subjects.file, stored_ns, &failure);
	metrics->job_series = series > 0 ? (size_t)series : 0;
	if (failure.code && !metrics->reading_fails)
		log_error("the metrics lack sources and jobs: %s", failure.message);
	metrics->reading_fails = failure.code != 0;
	metrics->sources_due_ns = clock_steady_ns() + SOURCES_INTERVAL_NS;
}

/* Returns NULL if memory ran out. */
static struct MHD_Response *make_page(struct metrics *metrics)
{
	struct buffer page = {0};
	counters_read(metrics->counters, &metrics->counts);
	page_add_counts(&page, &metrics->counts, !metrics->hide_kernel_names);
	refresh_sources(metrics);
	buffer_append(&page, metrics->sources.data, metrics->sources.length);
	page_add_steps(&page, &metrics->counts.totals, metrics->job_series);
	page_add_health(&page, &metrics->subjects, metrics->start_ns, metrics->reading_fails);
	struct MHD_Response *response =
		page.failed || metrics->sources.failed
			? NULL
			: httpd.create_response_from_buffer(page.length, page.data,
							    MHD_RESPMEM_MUST_FREE);
	if (!response)
		buffer_release(&page);
	return response;
}

static struct MHD_Response *make_note(const char *text)
{
	return httpd.create_response_from_buffer(strlen(text), (void *)text,
						 MHD_RESPMEM_PERSISTENT);
}

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status,
			       struct MHD_Response *response)
{
	if (!response)
		return MHD_NO;
	enum MHD_Result result = httpd.add_response_header(
		response, MHD_HTTP_HEADER_CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8");
	if (result == MHD_YES && status == MHD_HTTP_METHOD_NOT_ALLOWED)
		result = httpd.add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
	if (result == MHD_YES)
		result = httpd.queue_response(connection, status, response);
	httpd.destroy_response(response);
	return result;
}

/* NOLINTBEGIN(readability-non-const-parameter): the library sets the signature. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
				  const char *path, const char *method, const char *version,
				  const char *body, size_t *body_bytes, void **request)
/* NOLINTEND(readability-non-const-parameter) */
{
	(void)version, (void)body, (void)body_bytes, (void)request;
	/* No connection is accepted while this thread makes the page. */
	httpd_slots_set_busy(connection, false);
	if (strcmp(path, "/metrics") != 0)
		return respond(connection, MHD_HTTP_NOT_FOUND,
			       make_note("kprofd serves only /metrics.\n"));
	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
		return respond(connection, MHD_HTTP_METHOD_NOT_ALLOWED,
			       make_note("/metrics takes only GET and HEAD.\n"));
	return respond(connection, MHD_HTTP_OK, make_page(context));
}

static int take_port(struct metrics *metrics, struct failure *failure)
{
	const union metrics_address *address = &metrics->address;
	bool v6 = address->any.sa_family == AF_INET6;
	int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	metrics->socket = fd;
	if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
	    (!v6 || setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int)) == 0) &&
	    bind(fd, &address->any, v6 ? sizeof(address->v6) : sizeof(address->v4)) == 0 &&
	    listen(fd, MAX_CONNECTIONS) == 0)
		return 0;
	int error = errno;
	const char *hint = "";
	if (error == EAFNOSUPPORT)
		hint = " (under systemd, the service needs the drop-in network.conf: "
		       "see deployment.md)";
	char text[ADDRESS_TEXT_BYTES];
	return failure_set(failure, -EIO, "cannot serve metrics on %s: %s%s",
			   describe(*address, text), strerror(error), hint);
}

int metrics_open(const struct metrics_settings *settings, struct metrics **out,
		 struct failure *failure)
{
	*out = NULL;
	if (settings->address.any.sa_family == AF_UNSPEC)
		return 0;
	const char *problem = httpd_load();
	if (problem)
		return failure_set(failure, -ELIBACC, "serving metrics needs libmicrohttpd: %s",
				   problem);
	struct metrics *metrics = calloc(1, sizeof(*metrics));
	if (!metrics)
		return failure_from_code(failure, -ENOMEM);
	metrics->socket = -1;
	metrics->address = settings->address;
	metrics->hide_kernel_names = settings->hide_kernel_names;
	metrics->start_ns = clock_wall_ns();
	metrics->counters = counters_new();
	int rc = metrics->counters ? take_port(metrics, failure)
				   : failure_from_code(failure, -ENOMEM);
	if (rc < 0)
		metrics_free(metrics);
	else
		*out = metrics;
	return rc;
}

const struct store_observer *metrics_observer(const struct metrics *metrics)
{
	return metrics ? counters_observer(metrics->counters) : NULL;
}

int metrics_start(struct metrics *metrics, struct metrics_subjects subjects,
		  struct failure *failure)
{
	if (!metrics)
		return 0;
	/* Port 0 has become a real one. */
	union metrics_address bound = metrics->address;
	getsockname(metrics->socket, &bound.any, &(socklen_t){sizeof(bound)});
	char text[ADDRESS_TEXT_BYTES];
	describe(bound, text);

	metrics->subjects = subjects;
	metrics->slots = (struct httpd_slots){MAX_CONNECTIONS, MAX_CONNECTIONS_PER_ADDRESS,
					      PTHREAD_MUTEX_INITIALIZER, NULL};
	metrics->server = httpd.start_daemon(
		MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, on_request, metrics,
		MHD_OPTION_LISTEN_SOCKET, metrics->socket, HTTPD_SLOTS_OPTIONS(&metrics->slots),
		MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_S, MHD_OPTION_END);
	metrics->socket = -1;
	if (!metrics->server)
		return failure_set(failure, -EIO, "cannot start the HTTP server on %s", text);
	log_info("serving http://%s/metrics", text);
	return 0;
}

void metrics_reload(struct metrics *metrics, const struct metrics_settings *settings)
{
	char old[ADDRESS_TEXT_BYTES];
	char new[ADDRESS_TEXT_BYTES];
	union metrics_address address = metrics ? metrics->address : (union metrics_address){0};
	if (strcmp(describe(address, old), describe(settings->address, new)) != 0)
		log_error("a new value of metrics takes effect only after a restart");
	if (metrics)
		metrics->hide_kernel_names = settings->hide_kernel_names;
}

void metrics_stop(struct metrics *metrics)
{
	if (!metrics || !metrics->server)
		return;
	httpd.stop_daemon(metrics->server);
	metrics->server = NULL;
}

void metrics_free(struct metrics *metrics)
{
	if (!metrics)
		return;
	metrics_stop(metrics);
	if (metrics->socket >= 0)
		close(metrics->socket);
	counters_free(metrics->counters);
	buffer_release(&metrics->sources);
	free(metrics);
}
