/* Finds the sources, losses and gaps of an answer from the fleet, as coverage_scan does on a node.
 */
#pragma once

#include "daemon/fleet/reading/reading.h"

/* Adds them to the answer's coverage. times_plan must have been called. */
int fleet_coverage_scan(struct reading *reading);
