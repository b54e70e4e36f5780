/* Keeps the earliest gaps of an answer as the messages that are sent. */
#include "daemon/query/answer/gap_list.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/text.h"
#include "proto/wire/gap_reasons.h"
#include "proto/wire/job.h"
#include "proto/wire/limits.h"

static const char *state_name(Kprof__TracingState state)
{
	switch (state) {
	case KPROF__TRACING_STATE__STATE_PAUSED:
		return "paused";
	case KPROF__TRACING_STATE__STATE_SILENT:
		return "silent";
	case KPROF__TRACING_STATE__STATE_STOOD_DOWN:
		return "stood down";
	default:
		return "partial";
	}
}

const char *gap_code(Kprof__TracingState state, const char *reason)
{
	if (reason && strcmp(reason, GAP_REASON_MERGED_LOSSES) == 0)
		return GAP_CODE_MERGED_LOSSES;
	if (reason && strcmp(reason, GAP_REASON_MERGED_STATES) == 0)
		return GAP_CODE_MERGED_STATES;
	if (gap_is_by_policy(reason))
		return GAP_CODE_POLICY;
	switch (state) {
	case KPROF__TRACING_STATE__STATE_PAUSED:
		return "gap_paused";
	case KPROF__TRACING_STATE__STATE_SILENT:
		return "gap_silent";
	case KPROF__TRACING_STATE__STATE_STOOD_DOWN:
		return "gap_stood_down";
	default:
		return "gap_partial";
	}
}

/* Leaves *copy NULL for a text that is absent or empty. Returns false if memory ran out. */
static bool copy_text(const char *text, char **copy)
{
	if (!text || !*text)
		return true;
	*copy = text_from_bytes((const uint8_t *)text, strlen(text));
	return *copy != NULL;
}

static void free_message(Kprof__Gap *message)
{
	free(message->state);
	free(message->reason);
	free(message->host);
	free(message->job);
	free(message->pod_namespace);
	free(message);
}

static Kprof__Gap *make_message(const struct gap *gap, struct window window,
				const Kprof__Source *source)
{
	Kprof__Gap *message = malloc(sizeof(*message));
	if (!message)
		return NULL;
	kprof__gap__init(message);
	message->has_from_ns = window.from_ns != 0;
	message->from_ns = window.from_ns;
	message->has_to_ns = window.until_ns <= LIMIT_TIME_NS;
	message->to_ns = window.until_ns;
	message->code = (char *)gap_code(gap->state, gap->reason);
	message->has_pid = source->has_pid;
	message->pid = source->pid;
	message->has_rank = source->has_rank;
	message->rank = source->rank;
	if (copy_text(state_name(gap->state), &message->state) &&
	    copy_text(gap->reason, &message->reason) && copy_text(source->host, &message->host) &&
	    copy_text(source->job, &message->job) &&
	    copy_text(job_of_source(source).namespace, &message->pod_namespace))
		return message;
	free_message(message);
	return NULL;
}

/* Ties are broken, so that the list does not depend on the order in which gaps are read. */
static bool comes_before(struct window window, const Kprof__Source *source, const Kprof__Gap *other)
{
	if (window.from_ns != other->from_ns)
		return window.from_ns < other->from_ns;
	if (window.until_ns != other->to_ns)
		return window.until_ns < other->to_ns;
	if (source->rank != other->rank)
		return source->rank < other->rank;
	int by_host = strcmp(source->host ? source->host : "", other->host ? other->host : "");
	return by_host ? by_host < 0 : source->pid < other->pid;
}

int gap_list_add(struct gap_list *list, const struct gap *gap, struct window window,
		 const Kprof__Source *source)
{
	size_t place = list->count;
	while (place > 0 && comes_before(window, source, list->items[place - 1]))
		place--;
	if (place == GAP_LIST_MAX) {
		list->left_out++;
		return 0;
	}
	Kprof__Gap *message = make_message(gap, window, source);
	if (!message)
		return -ENOMEM;
	if (list->count == GAP_LIST_MAX) {
		free_message(list->items[--list->count]);
		list->left_out++;
	}
	for (size_t i = list->count++; i > place; i--)
		list->items[i] = list->items[i - 1];
	list->items[place] = message;
	return 0;
}

void gap_list_release(struct gap_list *list)
{
	while (list->count)
		free_message(list->items[--list->count]);
}
