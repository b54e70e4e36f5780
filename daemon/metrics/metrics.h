/* Serves /metrics to Prometheus, on a thread of its own. The loop's thread only; all take NULL. */
#pragma once

#include <netinet/in.h>

#include "daemon/store/write/observer.h"
#include "proto/util/failure.h"

struct metrics;
struct fleet;
struct store_file;
struct writer;

/* The parts of the daemon whose health the metrics show. `fleet` is NULL if nothing is sent to one.
 */
struct metrics_subjects {
	const struct store_file *file;
	struct writer *writer;
	struct fleet *fleet;
};

/* All zeros is none. */
union metrics_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

struct metrics_settings {
	union metrics_address address;
	bool hide_kernel_names;
};

/* Parsers of settings. Each returns NULL, or what the text should have been. */
const char *metrics_parse_address(const char *text, void *address);
const char *metrics_parse_kernel_names(const char *text, void *hide);

/* Takes the port, but does not answer yet. The caller owns *out, which is NULL if they are off. */
int metrics_open(const struct metrics_settings *settings, struct metrics **out,
		 struct failure *failure);
/* For the writer, which must end before metrics_free. */
const struct store_observer *metrics_observer(const struct metrics *metrics);
/* Borrows the subjects until metrics_stop. */
int metrics_start(struct metrics *metrics, struct metrics_subjects subjects,
		  struct failure *failure);
/* Applies what can change without a restart, and logs what cannot. */
void metrics_reload(struct metrics *metrics, const struct metrics_settings *settings);
void metrics_stop(struct metrics *metrics);
void metrics_free(struct metrics *metrics);
