/* The commands that the fleet can answer. As in answer.h, but from ClickHouse. */
#pragma once

#include "daemon/query/answer/answer.h"

int fleet_answer_query(struct answer *answer);
int fleet_answer_busy(struct answer *answer);
int fleet_answer_status(struct answer *answer);
