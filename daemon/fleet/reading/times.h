/*
 * Which rows a window is read from. Each of its hours is read either as one or by the minute, and
 * never both, so no record counts twice.
 */
#pragma once

#include "daemon/fleet/reading/reading.h"

/*
 * Divides the window into reading->hours and reading->minutes. Minutes are used for its partial
 * hours, or with `by_minute` for all hours, as far as the fleet has them. The functions below need
 * the plan.
 */
int times_plan(struct reading *reading, bool by_minute);
/* Returns -ESTALE if minutes of the plan have expired meanwhile. Call it after the last statement.
 */
int times_confirm(struct reading *reading);

/* Appends a condition in brackets: the period is an hour, or a minute, that starts in the set. */
void times_add_starts(struct buffer *sql, bool hourly, const struct intervals *set);
/* Appends a condition in brackets on hourly and start_ns: the period is one of the plan's. */
void times_add_planned(struct reading *reading);
/* Appends a condition in brackets on hourly and start_ns: it is an hour that touches the window. */
void times_add_hours(struct reading *reading);
/* Appends the condition that a row is planned, and that its first_ns and last_ns touch the window.
 */
void times_add_touching(struct reading *reading);

/*
 * Selects a window for result_window, from the first to the last period for which the condition
 * holds. The window is empty if there is none.
 */
void times_select_hull(struct reading *reading, const char *name, const char *condition);
/* Returns whether the window may begin or end within a period. */
bool times_may_widen(const struct reading *reading);
/* Selects as "widened" the hull of the periods whose first_ns or last_ns lies outside the window.
 */
void times_select_widened(struct reading *reading);
