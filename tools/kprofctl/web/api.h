/*
 * Serves the JSON API. Each request runs a reading command as a child process with --format json.
 * So the API cannot differ from the command line, and a request that is abandoned or grows too
 * large can simply be killed.
 */
#pragma once

#include <semaphore.h>

#include "proto/util/buffer.h"
#include "tools/kprofctl/cli/invocation.h"

#define API_MAX_PARAMETERS 100
#define API_JSON "application/json"

/* Any thread may call api_answer with this. */
struct api {
	/* These are the flags that choose the daemon. The list ends with NULL. */
	char *place[COMMON_FLAG_COUNT + 1];
	/* This limits how many commands run at once. */
	sem_t free_slots;
};

/* A request borrows all its text. */
struct api_request {
	const char *command;
	struct api_parameter {
		const char *name;
		const char *value;
	} parameters[API_MAX_PARAMETERS];
	size_t count;
	/* The command is killed if this socket closes. It is -1 if there is no client. */
	int client_fd;
};

/*
 * Chooses the daemon and checks that it answers. The caller closes *api, also after a failure.
 * Reports any error and returns an exit status.
 */
int api_open(struct api *api, const struct invocation *invocation);
void api_close(struct api *api);

/* Returns the type of a command's output, which is JSON for all but export. The text is static. */
const char *api_content_type(const char *command);

/*
 * Runs the command and returns an HTTP status. With 200, `out` receives the command's output; with
 * any other, an error message.
 */
unsigned api_answer(struct api *api, const struct api_request *request, struct buffer *out);
