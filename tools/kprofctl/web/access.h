/* Decides who may use the dashboard. A request needs the token and one of our host names. */
#pragma once

#include <stdbool.h>

#include "tools/kprofctl/cli/invocation.h"

#define ACCESS_MAX_TOKEN_BYTES 256

/* It does not change after access_setup, so any thread may check against it. */
struct access {
	char token[ACCESS_MAX_TOKEN_BYTES + 1];
	/* The invocation is borrowed, for --listen and --allow-host. */
	const struct invocation *invocation;
};

/* Reads --token-file, or makes a new token. Reports any error and returns an exit status. */
int access_setup(struct access *access, const struct invocation *invocation);

/*
 * Returns whether `given`, which may be NULL, is the token. The time that this takes reveals
 * nothing of the token's content.
 */
bool access_takes_token(const struct access *access, const char *given);

/*
 * Returns whether a Host header, which may be NULL, is an IP address or one of our names. This
 * keeps out a site that points its own name at us (DNS rebinding).
 */
bool access_takes_host(const struct access *access, const char *header);
