/*
 * The commands that are answered from one store. Each sends its replies, but not the coverage that
 * ends the answer, and returns 0 or a negative errno.
 */
#pragma once

#include "daemon/query/answer/answer.h"

/* Sends the statistics of the selected records, in groups. */
int answer_query(struct answer *answer);
/* Sends for how long each selected GPU or process was busy. */
int answer_busy(struct answer *answer);
/* Sends the selected records one by one, sorted by their start. */
int answer_trace(struct answer *answer);
/* Sends `daemon`, with the times of the store's oldest data added, and then each source's status.
 */
int answer_status(struct answer *answer, const Kprof__DaemonStatus *daemon);
