/* Adds up the idle time of an answer by its cause and by where the host was, and sends the sums. */
#pragma once

#include "daemon/query/answer/answer.h"
#include "proto/model/idle.h"

struct tally_key {
	/* These are ids of names, or 0: the host's range, and its synchronising call. */
	int64_t range;
	int64_t call;
	/* These hold an enum idle_cause and an enum idle_detail. */
	uint32_t cause;
	uint32_t detail;
};

/* A struct of zeros is an empty tally. */
struct tally {
	struct tally_entry *entries;
	/* These are the count and the total time of the steps that in_steps_ns refers to. */
	uint64_t steps;
	uint64_t step_ns;
};

/*
 * Adds idle time, of which in_steps_ns lay within steps. The answer's snapshot must be open.
 * Returns 0 or a negative errno.
 */
int tally_add(struct tally *tally, struct answer *answer, struct tally_key key, uint64_t idle_ns,
	      uint64_t in_steps_ns);
int tally_send(const struct tally *tally, struct replies *replies);
void tally_release(struct tally *tally);
