/* The commands that load and run the program's own profilers. One thread at a time. */
#pragma once

#include "tests/standin/player/script.h"

/* The CUPTI that is loaded. If none is, it loads the one that KPROF_CUPTI names, or else 13.0. */
void *profiler_find_cupti(const struct step *step);

void play_load(const struct step *step);
void play_subscribe(const struct step *step);
void play_load_kineto(const struct step *step);
void play_profile_start(const struct step *step);
void play_profile_stop(const struct step *step);
void play_profile_report(const struct step *step);
