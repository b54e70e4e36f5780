/*
 * Decides when a node inserts. ClickHouse makes a part of each insert and must merge them all, so
 * what it can take depends on the number of inserts far more than on their size. Times are on the
 * steady clock.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Set the first three, and zero the rest. */
struct pace {
	/* It is 0 if the interval follows the size of the fleet. */
	uint64_t configured_ns;
	/* Any number that differs between nodes and is spread evenly. */
	uint64_t seed;
	/* The latest round ended at this time, or the sender started. */
	uint64_t ended_ns;
	/* The fleet had this many nodes when it was last asked. */
	uint64_t fleet_nodes;
	/* The server then had this many parts in its fullest partition. */
	uint64_t server_parts;
	bool has_begun;
	/* So many rounds in a row have failed, other than from overload. */
	unsigned failures;
	/* Overload has doubled the time between rounds this often. */
	unsigned doublings;
	/* The server refused the latest round as too much. */
	bool is_refused;
};

/* Returns the time between rounds while all is well. */
uint64_t pace_interval_ns(const struct pace *pace);
/* Returns the longest time that there can be between rounds. */
uint64_t pace_longest_gap_ns(const struct pace *pace);
/* Returns whether the server has so many parts that the node waits as long as it may. */
bool pace_waits_for_merges(const struct pace *pace);
/* Returns when the next round is due. That may change with fleet_nodes and server_parts. */
uint64_t pace_due_ns(const struct pace *pace);
/* Returns the earliest time for a round that somebody has asked for, as with a flush. */
uint64_t pace_earliest_ns(const struct pace *pace);
/* Notes a round's result, which is -EBUSY if the server was overloaded. */
void pace_note_round(struct pace *pace, int rc, uint64_t now_ns);
