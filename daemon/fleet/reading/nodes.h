/* The fleet's nodes, and what the fleet lacks of them. */
#pragma once

#include "daemon/fleet/reading/reading.h"

enum node_state {
	NODE_CURRENT,
	/* It reports, but has much left to send. */
	NODE_LATE,
	NODE_MISSING,
	/* Its daemon sent everything, and ended. */
	NODE_STOPPED,
};

struct fleet_node {
	uint64_t key;
	char *name;
	enum node_state state;
	uint64_t seen_ns;
	/* The fleet has all that had reached the node by then. */
	uint64_t complete_ns;
	/* Some records of the selection may have expired on it unsent. */
	bool has_hole;
	/* It has a selected source. Only fleet_refer_to_nodes sets this. */
	bool has_selected;
	UT_hash_handle hh;
};

/* Reads all nodes, and notes those that are behind or have holes in the selected window. */
int nodes_read(struct reading *reading);
/* Returns a node, or NULL if it joined the fleet after nodes_read. */
struct fleet_node *nodes_find(const struct reading *reading, uint64_t key);
/* Returns whether a node has long been silent, or is silent and another has taken its name. */
bool nodes_has_left(const struct reading *reading, const struct fleet_node *node);
void nodes_release(struct reading *reading);
