/* Declares `kprofctl web`. A build without Chart.js links absent.c in place of server.c. */
#pragma once

#include "tools/kprofctl/cli/invocation.h"

#define WEB_DEFAULT_LISTEN "127.0.0.1:7763"

extern const struct command web_command;

/* These are the indexes of web_command's flags. */
enum web_flag {
	WEB_LISTEN,
	WEB_TOKEN_FILE,
	WEB_ALLOW_HOST,
};

/*
 * Serves the dashboard until SIGINT, SIGTERM or SIGHUP comes. Reports any error and returns an exit
 * status.
 */
int web_serve(const struct invocation *invocation);
