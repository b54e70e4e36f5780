/* Answers an API request by running kprofctl as a child process and collecting its output. */
#include "tools/kprofctl/web/api.h"

#include <errno.h>
#include <fcntl.h>
#include <microhttpd.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/util/array.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/client/session.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/timeline/commands.h"

#define MAX_COMMANDS 8
#define MAX_ANSWER_MIB 64
#define READ_BYTES 65536
#define MESSAGE_BYTES 4096
#define SLOT_POLL_MS 10
#define MESSAGE_PREFIX "kprofctl: "

/* A request can reach only these commands and flags, and the filters. None of them writes. */
static const struct command *const reading_commands[] = {
	&query_command,       &ranges_command,     &trace_command,    &overview_command,
	&diff_command,        &stragglers_command, &status_command,   &steps_command,
	&idle_command,        &changes_command,    &explain_command,  &jobs_command,
	&collectives_command, &series_command,     &timeline_command, &export_command,
	&hang_command,
};
static const char *const open_flags[] = {"by",        "sort",     "limit", "exact",
					 "histogram", "base",     "new",   "threshold",
					 "list",      "findings", "after", "bins"};

struct command_line {
	char *words[5 + COMMON_FLAG_COUNT + API_MAX_PARAMETERS + 1];
	size_t count;
	size_t first_owned;
};

struct child {
	pid_t pid;
	int output_fd;
	int message_fd;
};

#define REFUSE(out, status, ...) (buffer_clear(out), text_append_format(out, __VA_ARGS__), status)

static bool is_listed(const char *const *names, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (strcmp(names[i], name) == 0)
			return true;
	return false;
}

static const struct command *find_command(const char *name)
{
	for (size_t i = 0; i < ARRAY_LENGTH(reading_commands); i++)
		if (strcmp(reading_commands[i]->name, name) == 0)
			return reading_commands[i];
	return NULL;
}

/*
 * Returns "--name=value" as one new word, so that no value can pass for a flag. `value` may be
 * NULL. Returns NULL if memory runs out.
 */
static char *make_flag(const char *name, const char *value)
{
	char *word;
	return asprintf(&word, "--%s%s%s", name, value ? "=" : "", value ?: "") < 0 ? NULL : word;
}

static unsigned add_parameter(struct command_line *line, const struct command *command,
			      struct api_parameter parameter, struct buffer *out)
{
	const struct flag *own = NULL;
	for (size_t i = 0; i < command->flag_count; i++)
		if (strcmp(command->flags[i].name, parameter.name) == 0)
			own = &command->flags[i];
	if (own ? !is_listed(open_flags, ARRAY_LENGTH(open_flags), own->name)
		: filter_find(parameter.name) < 0)
		return REFUSE(out, MHD_HTTP_BAD_REQUEST, "%s has no parameter '%s'", command->name,
			      parameter.name);
	bool bare = own && !own->placeholder && !*parameter.value;
	char *word = make_flag(parameter.name, bare ? NULL : parameter.value);
	if (!word)
		return REFUSE(out, MHD_HTTP_INTERNAL_SERVER_ERROR, "out of memory");
	line->words[line->count++] = word;
	return MHD_HTTP_OK;
}

static int spawn(char *const *words, int output_fd, struct child *child)
{
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t none;
	sigemptyset(&none);
	posix_spawn_file_actions_init(&files);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	int error = posix_spawn_file_actions_adddup2(&files, output_fd, STDOUT_FILENO);
	if (!error)
		error = posix_spawn_file_actions_adddup2(&files, child->message_fd, STDERR_FILENO);
	if (!error)
		error = posix_spawn(&child->pid, "/proc/self/exe", &files, &attributes, words,
				    environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&files);
	return -error;
}

/* The caller closes the child's descriptors, also after a failure. */
static int start_child(char *const *words, struct child *child)
{
	int ends[2];
	child->message_fd = memfd_create("messages", MFD_CLOEXEC);
	if (child->message_fd < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	child->output_fd = ends[0];
	int rc = spawn(words, ends[1], child);
	close(ends[1]);
	return rc;
}

/* Returns -EFBIG if the output is too large, and -ECONNRESET if the client has gone. */
static int read_output(int fd, int client_fd, struct buffer *out)
{
	while (out->length <= (size_t)MAX_ANSWER_MIB << 20) {
		struct pollfd waiting[] = {{.fd = fd, .events = POLLIN},
					   {.fd = client_fd, .events = POLLRDHUP}};
		if (TEMP_FAILURE_RETRY(poll(waiting, ARRAY_LENGTH(waiting), -1)) < 0)
			return -errno;
		if (waiting[1].revents)
			return -ECONNRESET;
		uint8_t *room = buffer_reserve(out, READ_BYTES);
		if (!room)
			return -ENOMEM;
		ssize_t bytes = TEMP_FAILURE_RETRY(read(fd, room, READ_BYTES));
		if (bytes <= 0)
			return bytes < 0 ? -errno : 0;
		out->length += (size_t)bytes;
	}
	return -EFBIG;
}

/* Puts what the child said on stderr in place of its output. */
static void take_messages(const struct child *child, int status, struct buffer *out)
{
	char text[MESSAGE_BYTES] = "";
	char *rest = pread(child->message_fd, text, sizeof(text) - 1, 0) > 0 ? text : NULL;
	buffer_clear(out);
	for (const char *line; (line = strsep(&rest, "\n")) && *line;) {
		if (strncmp(line, MESSAGE_PREFIX, strlen(MESSAGE_PREFIX)) == 0)
			line += strlen(MESSAGE_PREFIX);
		text_append_format(out, "%s%s", out->length ? "; " : "", line);
	}
	if (WIFSIGNALED(status))
		text_append_format(out, "%sthe command was ended by signal %d",
				   out->length ? "; " : "", WTERMSIG(status));
}

static unsigned run_child(char *const *words, int client_fd, struct child *child,
			  struct buffer *out)
{
	int status = 0;
	int rc = start_child(words, child);
	if (rc == 0) {
		rc = read_output(child->output_fd, client_fd, out);
		if (rc < 0)
			kill(child->pid, SIGKILL);
		if (TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0)) < 0)
			rc = -errno;
	}
	if (rc == -EFBIG)
		return REFUSE(out, MHD_HTTP_BAD_REQUEST,
			      "the answer is larger than %d MiB: narrow it with filters or a limit",
			      MAX_ANSWER_MIB);
	if (rc < 0)
		return REFUSE(out, MHD_HTTP_INTERNAL_SERVER_ERROR, "cannot run the command: %s",
			      strerror(-rc));
	if (status == 0)
		return MHD_HTTP_OK;
	take_messages(child, status, out);
	return WIFEXITED(status) && WEXITSTATUS(status) == STATUS_USAGE ? MHD_HTTP_BAD_REQUEST
									: MHD_HTTP_BAD_GATEWAY;
}

static unsigned run_in_turn(struct api *api, char *const *words, int client_fd, struct buffer *out)
{
	while (sem_trywait(&api->free_slots) < 0)
		if (poll(&(struct pollfd){.fd = client_fd, .events = POLLRDHUP}, 1, SLOT_POLL_MS) >
		    0)
			return REFUSE(out, MHD_HTTP_SERVICE_UNAVAILABLE, "the connection closed");
	struct child child = {.output_fd = -1, .message_fd = -1};
	unsigned status = run_child(words, client_fd, &child, out);
	if (child.output_fd >= 0)
		close(child.output_fd);
	if (child.message_fd >= 0)
		close(child.message_fd);
	sem_post(&api->free_slots);
	return status;
}

const char *api_content_type(const char *command)
{
	return find_command(command) == &export_command ? "application/gzip" : API_JSON;
}

unsigned api_answer(struct api *api, const struct api_request *request, struct buffer *out)
{
	const struct command *command = find_command(request->command);
	if (!command)
		return REFUSE(out, MHD_HTTP_NOT_FOUND,
			      "the API has no '%s': it has only commands that read, such as query",
			      request->command);
	struct command_line line = {{"kprofctl", (char *)command->name, "--format=json"}, 3, 0};
	for (char **word = api->place; *word; word++)
		line.words[line.count++] = *word;
	if (command == &export_command) {
		line.words[line.count++] = "--output=-";
		line.words[line.count++] = "--gzip";
	}
	line.first_owned = line.count;

	unsigned status = MHD_HTTP_OK;
	for (size_t i = 0; status == MHD_HTTP_OK && i < request->count; i++)
		status = add_parameter(&line, command, request->parameters[i], out);
	if (status == MHD_HTTP_OK)
		status = run_in_turn(api, line.words, request->client_fd, out);
	for (size_t i = line.first_owned; i < line.count; i++)
		free(line.words[i]);
	return status;
}

/* The choice is made once, so that the page keeps its store when a daemon comes or goes. */
static int choose_usual_place(struct api *api, const struct invocation *invocation)
{
	struct session session;
	int status = session_open(invocation, SESSION_READ, &session);
	if (status != STATUS_OK)
		return status;
	api->place[0] = session.db ? make_flag(common_flags[COMMON_DB].name, session.db)
				   : make_flag(common_flags[COMMON_DIR].name, session.dir);
	return session_close(&session, api->place[0] ? STATUS_OK : report_no_memory());
}

/* Of the common flags, web takes only those that say where answers come from. */
static int choose_place(struct api *api, const struct invocation *invocation)
{
	size_t count = 0;
	for (size_t i = 0; i < COMMON_FLAG_COUNT; i++) {
		const struct flag *flag = &common_flags[i];
		const char *value = invocation->common[i];
		if (!value)
			continue;
		api->place[count] = make_flag(flag->name, flag->placeholder ? value : NULL);
		if (!api->place[count++])
			return report_no_memory();
	}
	return count ? STATUS_OK : choose_usual_place(api, invocation);
}

int api_open(struct api *api, const struct invocation *invocation)
{
	*api = (struct api){0};
	sem_init(&api->free_slots, 0, MAX_COMMANDS);
	/* Had our parent left it ignored, a child's exit status would be lost. */
	signal(SIGCHLD, SIG_DFL);
	int status = choose_place(api, invocation);
	if (status != STATUS_OK)
		return status;

	const struct api_request trial = {"status", {{"limit", "1"}}, 1, -1};
	struct buffer out = {0};
	unsigned answer = api_answer(api, &trial, &out);
	if (answer != MHD_HTTP_OK) {
		report_note("%s", text_finish(&out));
		status = answer == MHD_HTTP_BAD_REQUEST ? STATUS_USAGE : STATUS_FAILED;
	}
	buffer_release(&out);
	return status;
}

void api_close(struct api *api)
{
	for (char **word = api->place; *word; word++)
		free(*word);
	sem_destroy(&api->free_slots);
}
