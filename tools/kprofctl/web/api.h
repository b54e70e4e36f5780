/*
 * The JSON API. Each request runs a reading command as a child process, with --format json, so the
 * two cannot differ, and a request that is given up or grows too large can simply be killed.
 */
#pragma once

#include <semaphore.h>

#include "proto/util/buffer.h"
#include "tools/kprofctl/cli/invocation.h"

#define API_MAX_PARAMETERS 100

/* Any thread may ask it. */
struct api {
	/* The flags that choose the daemon. Ends with NULL. */
	char *place[COMMON_FLAG_COUNT + 1];
	sem_t free_slots;
};

/* Its text is borrowed. */
struct api_request {
	const char *command;
	struct api_parameter {
		const char *name;
		const char *value;
	} parameters[API_MAX_PARAMETERS];
	size_t count;
	/* The command is ended if this socket closes. -1 for none. */
	int client_fd;
};

/* Also checks that the daemon answers. The caller closes *api, also after a failure. Reports. */
int api_open(struct api *api, const struct invocation *invocation);
void api_close(struct api *api);
/* Returns an HTTP status. `out` gets the command's JSON with 200, and otherwise a message. */
unsigned api_answer(struct api *api, const struct api_request *request, struct buffer *out);
