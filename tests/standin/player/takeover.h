/* A bare client that takes CUPTI's callbacks and clock for itself. Main thread only. */
#pragma once

#include "tests/standin/player/script.h"

void play_takeover(const struct step *step);
void play_release(const struct step *step);
