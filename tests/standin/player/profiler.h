/* The program's own profiler, which treats CUPTI as torch.profiler does. Main thread only. */
#pragma once

#include "tests/standin/player/script.h"

void play_load(const struct step *step);
void play_subscribe(const struct step *step);
void play_takeover(const struct step *step);
void play_release(const struct step *step);
