/*
 * Serves /metrics to Prometheus, on a thread of its own. Only the loop's thread may call these
 * functions. If metrics are off, `metrics` is NULL, which all of them accept.
 */
#pragma once

#include <netinet/in.h>

#include "daemon/store/write/observer.h"
#include "proto/util/failure.h"

struct metrics;
struct fleet;
struct store_file;
struct writer;

/* The parts of the daemon whose health is shown. `fleet` is NULL if nothing is sent to one. */
struct metrics_subjects {
	const struct store_file *file;
	struct writer *writer;
	struct fleet *fleet;
};

/* The address to listen on. It is all zeros if metrics are off. */
union metrics_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

struct metrics_settings {
	union metrics_address address;
	bool hide_kernel_names;
};

/* Parses ADDR:PORT or 'off' into a metrics_address. Returns NULL, or what the text should be. */
const char *metrics_parse_address(const char *text, void *address);
/* Parses 'on' or 'off' into the bool *hide. Returns NULL, or what the text should be. */
const char *metrics_parse_kernel_names(const char *text, void *hide);

/*
 * Takes the port, but does not answer yet. The caller owns *out, which is NULL if metrics are off.
 */
int metrics_open(const struct metrics_settings *settings, struct metrics **out,
		 struct failure *failure);
/* Returns the observer to give to the writer, which must end before metrics_free is called. */
const struct store_observer *metrics_observer(const struct metrics *metrics);
/* Starts answering scrapes. It borrows the subjects until metrics_stop. */
int metrics_start(struct metrics *metrics, struct metrics_subjects subjects,
		  struct failure *failure);
/* Applies what can change without a restart, and logs what cannot. */
void metrics_reload(struct metrics *metrics, const struct metrics_settings *settings);
/* Closes the port, and waits for the server's thread to end. */
void metrics_stop(struct metrics *metrics);
void metrics_free(struct metrics *metrics);
