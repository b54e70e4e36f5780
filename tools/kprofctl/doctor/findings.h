/* Collects the findings of `doctor`, and declares the checks that make them. */
#pragma once

#include "tools/kprofctl/cli/invocation.h"
#include "tools/kprofctl/output/output.h"

enum verdict {
	VERDICT_OK,
	VERDICT_WARNING, /* may be intentional */
	VERDICT_FAULT,   /* stops tracing or storing */
	VERDICT_COUNT
};

struct findings {
	struct output output;
	size_t counts[VERDICT_COUNT];
};

void findings_start(struct findings *findings, enum format format);

/* Adds a finding. `advice` says what to do, and may be NULL only with VERDICT_OK. */
__attribute__((format(printf, 5, 6))) void findings_add(struct findings *findings,
							enum verdict verdict, const char *check,
							const char *advice, const char *format,
							...);

/*
 * Prints the totals and releases the findings. Returns an exit status, which is STATUS_FAILED if
 * there was a fault.
 */
int findings_finish(struct findings *findings);

/* Checks the sockets, their permissions, and the daemon or the file behind them. */
void check_daemon(struct findings *findings, const struct invocation *invocation);

/* Checks the policy that programs read, which needs no daemon. It says nothing if there is none. */
void check_policy(struct findings *findings, const struct invocation *invocation);

/* Checks the installed library, and the environment variables that control it. */
void check_variables(struct findings *findings);

/* Checks the driver and CUPTI, by starting them in a child process. */
void check_gpu(struct findings *findings);
