/* Explains one change of step time, by comparing the minutes before it with those after. */
#pragma once

#include "proto/util/buffer.h"
#include "tools/kprofctl/analysis/diff/pairing.h"
#include "tools/kprofctl/views/steps.h"

struct change_window {
	uint64_t since_ns;
	uint64_t until_ns;
};

/* Owns its reason. A zeroed one is empty. */
struct change_cause {
	/* This is "gpu", "kernel", "communication", "work", or a cause of idle time. */
	const char *name;
	bool is_work;
	/* The rank is known only if one of several made the change, and the others waited. */
	bool has_rank;
	uint32_t rank;
	/* This holds one sentence with the evidence, as a string. */
	struct buffer reason;
};

/*
 * Finds the cause of a change by `change_ns` in the steps that `filters` select. The caller
 * releases *cause, also after a failure. Returns an exit status, and prints any error.
 */
int change_cause_find(const struct session *session, const struct filter_list *filters,
		      const struct change_window windows[SIDE_COUNT], double change_ns,
		      struct change_cause *cause);
void change_cause_release(struct change_cause *cause);

/* Appends the filters that select a group's host and pid. Returns an exit status. */
int change_select_process(struct filter_list *filters, const Kprof__Group *process);
