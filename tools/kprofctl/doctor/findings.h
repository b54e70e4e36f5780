/* What doctor finds, and the checks that find it. */
#pragma once

#include "tools/kprofctl/cli/invocation.h"
#include "tools/kprofctl/output/output.h"

enum verdict {
	VERDICT_OK,
	VERDICT_WARNING, /* may be meant */
	VERDICT_FAULT,   /* stops tracing or storing */
	VERDICT_COUNT
};

struct findings {
	struct output output;
	size_t counts[VERDICT_COUNT];
};

void findings_start(struct findings *findings, enum format format);
/* `advice` says what to do, and is NULL only with VERDICT_OK. */
__attribute__((format(printf, 5, 6))) void findings_add(struct findings *findings,
							enum verdict verdict, const char *check,
							const char *advice, const char *format,
							...);
/* Releases them too. Fails if there is a fault. Reports. */
int findings_finish(struct findings *findings);

/* The sockets, their permissions, and the daemon or file behind them. */
void check_daemon(struct findings *findings, const struct invocation *invocation);
/* The library, and the variables that steer it. */
void check_variables(struct findings *findings);
/* The driver and CUPTI. */
void check_gpu(struct findings *findings);
