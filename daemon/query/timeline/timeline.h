/* The timeline command. */
#pragma once

#include "daemon/query/answer/answer.h"

/* Sends the labels and the lanes, but not the coverage. Returns 0 or a negative errno. */
int answer_timeline(struct answer *answer);
