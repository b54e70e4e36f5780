/* Writes commands that an answer suggests, so that they can be pasted into a shell. */
#pragma once

#include "proto/util/buffer.h"
#include "tools/kprofctl/cli/invocation.h"

/*
 * Appends "kprofctl", the words, and those flags of the invocation that say where answers come
 * from, such as --db. The command then asks the same store.
 */
void command_text_begin(struct buffer *out, const struct invocation *invocation, const char *words);

/* Appends " --name value", or nothing if the value is NULL. */
void command_text_add_flag(struct buffer *out, const char *name, const char *value);

/* Appends the flags that select the job, such as " --job 17_1" or " --job a --namespace b". */
void job_append_flags(struct buffer *out, struct job job);

/* Appends the filters as flags, except those whose FILTER_BIT is set in `left_out`. */
void command_text_add_filters(struct buffer *out, const struct filter_list *filters,
			      unsigned left_out);

/* Appends the invocation's own command, without the flags that say where answers come from. */
void command_text_for_node(struct buffer *out, const struct invocation *invocation);
