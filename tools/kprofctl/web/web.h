/* The dashboard's server. A build that lacks its libraries has absent.c in place of server.c. */
#pragma once

#include "tools/kprofctl/cli/invocation.h"

#define WEB_DEFAULT_LISTEN "127.0.0.1:7763"

extern const struct command web_command;

/* The flags of the command that calls web_serve. */
enum web_flag {
	WEB_LISTEN,
	WEB_TOKEN_FILE,
	WEB_ALLOW_HOST,
};

/* Returns after SIGINT, SIGTERM or SIGHUP. Reports. */
int web_serve(const struct invocation *invocation);
