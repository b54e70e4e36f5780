/* Decides which ranks of a job are flagged, and why. */
#pragma once

#include "tools/kprofctl/analysis/stragglers/measures/job_window.h"

/*
 * Sets window->verdicts, after job_window_compare. A rank with no steps keeps the verdict that it
 * has there from the window's totals, unless its peers or missing data speak against it.
 */
void verdicts_decide(struct job_window *window);
