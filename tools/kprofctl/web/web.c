/* Defines the flags and the help of `kprofctl web`. */
#include "tools/kprofctl/web/web.h"
#include "proto/util/array.h"
#include "tools/kprofctl/cli/invocation.h"

static const struct flag flags[] = {
	[WEB_LISTEN] = {"listen", "ADDR:PORT",
			"where to serve; port 0 is any free one (default: " WEB_DEFAULT_LISTEN
			", or a free port if that is taken)"},
	[WEB_TOKEN_FILE] = {"token-file", "FILE",
			    "take the token from FILE, and do not print it "
			    "(default: a new token each time)"},
	[WEB_ALLOW_HOST] = {"allow-host", "NAME",
			    "another name under which browsers reach it, such as a proxy's; "
			    "may be repeated"},
};

const struct command web_command = {
	.name = "web",
	.summary = "a dashboard in the browser",
	.description =
		"Serves the dashboard until it is interrupted, and prints its address. Whoever\n"
		"has the token in that address can read all that you can, and change nothing.\n"
		"From another machine, use a tunnel: ssh -L 7763:127.0.0.1:7763 NODE\n",
	.examples = "  kprofctl web\n"
		    "  kprofctl web --db run.db\n"
		    "  kprofctl web --fleet\n"
		    "  kprofctl web --listen 127.0.0.1:8080 --token-file web.token\n",
	.takes_clickhouse = true,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = web_serve,
};
