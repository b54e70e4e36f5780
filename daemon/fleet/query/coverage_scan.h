/* What coverage_scan finds out on a node, for the fleet: sources, losses and gaps. */
#pragma once

#include "daemon/fleet/query/reading.h"

/* Needs the plan of times.h. */
int fleet_coverage_scan(struct reading *reading);
