/*
 * All ranks of a communicator issue the same collectives. One that has issued more than another
 * waits for it, and so falls behind in its other communicators. A suspect is therefore behind in
 * some communicator and ahead in none.
 */
#include "proto/hangs/counts.h"

#include <sys/param.h>

#include "proto/model/collectives.h"

/* The memberships of one communicator. */
struct roster {
	const struct membership *items;
	size_t count;
	/* The size is 0 if NCCL has not told it. */
	uint64_t size;
	uint64_t seen;
};

static uint64_t ranks_of(const Kprof__Communicator *counts)
{
	return MAX(counts->local_ranks, 1);
}

uint64_t hang_issued(const Kprof__Communicator *counts)
{
	return counts->issued / ranks_of(counts);
}

static uint64_t calls_of(const Kprof__Communicator *counts, enum collective_operation operation)
{
	return operation < counts->n_calls ? counts->calls[operation] : 0;
}

/* Returns how many of the issued collectives were groups of sends and receives. */
static uint64_t exchanges_of(const Kprof__Communicator *counts)
{
	uint64_t plain = 0;
	for (size_t operation = 0; operation < counts->n_calls; operation++)
		if (!collective_is_point_to_point(operation))
			plain += counts->calls[operation];
	return calls_of(counts, COLLECTIVE_SEND) ? counts->issued - MIN(counts->issued, plain) : 0;
}

static struct roster roster_at(const struct membership *first, const struct membership *end)
{
	struct roster roster = {.items = first};
	for (const struct membership *each = first;
	     each < end && each->counts->id == first->counts->id; each++) {
		roster.count++;
		roster.size = MAX(roster.size, each->counts->size);
		roster.seen += ranks_of(each->counts);
	}
	return roster;
}

/*
 * An all-to-all that leaves out its empty messages is not counted, and each rank has other empty
 * ones. So exchanges are compared only if every send of every rank was part of one.
 */
static bool exchanges_are_regular(const struct roster *roster)
{
	for (size_t i = 0; i < roster->count; i++) {
		const Kprof__Communicator *counts = roster->items[i].counts;
		if (calls_of(counts, COLLECTIVE_SEND) > exchanges_of(counts) * roster->size)
			return false;
	}
	return true;
}

static uint64_t comparable(const Kprof__Communicator *counts, bool with_exchanges)
{
	return (counts->issued - (with_exchanges ? 0 : exchanges_of(counts))) / ranks_of(counts);
}

static void note_place(const struct membership *member, uint64_t behind, bool ahead)
{
	struct hang_process *process = member->process;
	if (behind > process->behind) {
		process->behind = behind;
		process->behind_in = member->counts;
	}
	if (ahead &&
	    (!process->waits_in || member->counts->last_call_ns > process->waits_in->last_call_ns))
		process->waits_in = member->counts;
}

static void compare_collectives(const struct roster *roster)
{
	bool with_exchanges = exchanges_are_regular(roster);
	uint64_t least = UINT64_MAX, most = 0;
	for (size_t i = 0; i < roster->count; i++) {
		least = MIN(least, comparable(roster->items[i].counts, with_exchanges));
		most = MAX(most, comparable(roster->items[i].counts, with_exchanges));
	}
	for (size_t i = 0; i < roster->count; i++) {
		uint64_t own = comparable(roster->items[i].counts, with_exchanges);
		note_place(&roster->items[i], most - own, own > least);
	}
}

/* Returns how many of one rank's sends and receives the other has not answered. */
static uint64_t unanswered(const Kprof__Communicator *own, const Kprof__Communicator *other)
{
	uint64_t sends = calls_of(own, COLLECTIVE_SEND), receives = calls_of(own, COLLECTIVE_RECV);
	return sends - MIN(sends, calls_of(other, COLLECTIVE_RECV)) + receives -
	       MIN(receives, calls_of(other, COLLECTIVE_SEND));
}

/* The counts do not say to whom a send went, so only those of two ranks can be paired. */
static bool is_pair(const struct roster *roster)
{
	return roster->count == 2 && roster->seen == 2 && roster->size <= 2;
}

static void compare_pair(const struct roster *roster)
{
	for (size_t i = 0; i < 2; i++) {
		const struct membership *own = &roster->items[i], *other = &roster->items[1 - i];
		note_place(own, unanswered(other->counts, own->counts),
			   unanswered(own->counts, other->counts) > 0);
	}
}

static bool sends_are_answered(const struct roster *roster)
{
	uint64_t balance = 0;
	for (size_t i = 0; i < roster->count; i++)
		balance += calls_of(roster->items[i].counts, COLLECTIVE_SEND) -
			   calls_of(roster->items[i].counts, COLLECTIVE_RECV);
	return balance == 0;
}

/* Returns the most collectives that a process has issued which is not a suspect so far. */
static int64_t most_of_the_cleared(const struct roster *roster)
{
	int64_t most = -1;
	for (size_t i = 0; i < roster->count; i++)
		if (roster->items[i].process->role < HANG_SUSPECT)
			most = MAX(most, (int64_t)hang_issued(roster->items[i].counts));
	return most;
}

/*
 * A suspect may only be waiting in a communicator that has ranks which are not seen. That is ruled
 * out if another process has come as far in it, and has gone on.
 */
static void look_for_excuses(const struct hang_run *run, const struct roster *roster)
{
	bool is_whole = roster->size ? roster->seen >= roster->size : run->seen_ranks >= run->ranks;
	bool has_open_sends = !is_whole || (!is_pair(roster) && !sends_are_answered(roster));
	int64_t passed = most_of_the_cleared(roster);
	for (size_t i = 0; i < roster->count; i++) {
		struct hang_process *process = roster->items[i].process;
		const Kprof__Communicator *counts = roster->items[i].counts;
		bool in_send = counts == process->last_used && counts->has_last_operation &&
			       collective_is_point_to_point(counts->last_operation);
		bool in_collective = counts->issued && (int64_t)hang_issued(counts) > passed;
		/* A process that is gone waits for nobody. */
		bool can_wait = process->connected || !run->running;
		if (process->role == HANG_SUSPECT && can_wait &&
		    ((in_send && has_open_sends) || (in_collective && !is_whole))) {
			process->role = HANG_MAY_WAIT;
			process->waits_in = counts;
		}
	}
}

static void count_ranks(struct hang_run *run, const struct membership *first,
			const struct membership *end)
{
	struct roster roster;
	for (const struct membership *at = first; at < end; at += roster.count) {
		roster = roster_at(at, end);
		run->ranks = MAX(run->ranks, roster.size);
		run->seen_ranks = MAX(run->seen_ranks, roster.seen);
	}
	run->seen_ranks = MAX(run->seen_ranks, run->count - run->unheard_count);
	run->ranks = MAX(run->ranks, MAX(run->seen_ranks, run->count));
}

void hang_compare_counts(struct hang_run *run, const struct membership *memberships, size_t count)
{
	const struct membership *end = memberships + count;
	struct roster roster;
	count_ranks(run, memberships, end);
	for (const struct membership *at = memberships; at < end; at += roster.count) {
		roster = roster_at(at, end);
		compare_collectives(&roster);
		if (is_pair(&roster) && (roster.size || run->seen_ranks >= run->ranks))
			compare_pair(&roster);
	}
	for (struct hang_process *each = run->processes; each < run->processes + run->count;
	     each++) {
		if (each->waits_in)
			each->role = HANG_WAITS;
		else if (each->behind)
			each->role = HANG_SUSPECT;
	}
	for (const struct membership *at = memberships; at < end; at += roster.count) {
		roster = roster_at(at, end);
		look_for_excuses(run, &roster);
	}
	for (size_t i = 0; i < run->count; i++) {
		run->behind_count += run->processes[i].behind > 0;
		run->suspect_count += run->processes[i].role == HANG_SUSPECT;
	}
}
