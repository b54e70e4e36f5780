/* Who may ask the dashboard: whoever has the token, under a name that is ours. */
#pragma once

#include <stdbool.h>

#include "tools/kprofctl/cli/invocation.h"

#define ACCESS_MAX_TOKEN_BYTES 256

/* Any thread may check against it. */
struct access {
	char token[ACCESS_MAX_TOKEN_BYTES + 1];
	const struct invocation *invocation; /* borrowed, for --listen and --allow-host */
};

/* Reads --token-file, or makes a token. Reports. */
int access_setup(struct access *access, const struct invocation *invocation);
/* `given` may be NULL. The time that it takes says nothing about the token's content. */
bool access_takes_token(const struct access *access, const char *given);
/* Whether a Host header, which may be NULL, cannot be that of a site that rebinds its name to us.
 */
bool access_takes_host(const struct access *access, const char *header);
