/* What coverage_survey finds out on a node, for the fleet: sources, losses and gaps. */
#pragma once

#include "daemon/fleet/query/reading.h"

/* Needs the plan of times.h. */
int survey_fleet(struct reading *reading);
