/*
 * Which rows a window is read from. Each of its hours is read either as one or by the minute, and
 * never both, so no record counts twice.
 */
#pragma once

#include "daemon/fleet/query/reading.h"

/* Minutes are for the ragged ends, or with `by_minute` for all, as far as the fleet has them. */
int times_plan(struct reading *reading, bool by_minute);
/* Call after the last statement. -ESTALE: minutes of the plan have expired meanwhile. */
int times_confirm(struct reading *reading);

/* A condition in brackets on hourly and start_ns: the period is one of the plan's. */
void times_add_planned(struct reading *reading);
/* Likewise: it is an hour that touches the window. */
void times_add_hours(struct reading *reading);

/*
 * Two columns for row_take_window, from the first to the last period for which a condition holds.
 * The window is empty if there is none.
 */
void times_add_hull(struct reading *reading, const char *condition);
/* For rows with first_ns and last_ns: the hull of those that reach out of the window. */
void times_add_widened(struct reading *reading);
/* For the same rows: the condition that they are planned, and touch the window. */
void times_add_touching(struct reading *reading);

/* Notes the two columns that come next in the coverage. */
void times_note_hull(struct reading *reading, struct cursor *rows, enum caveat caveat);
