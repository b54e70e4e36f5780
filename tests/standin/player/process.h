/* The commands that inspect or restrict the player's own process. */
#pragma once

#include "tests/standin/player/script.h"

void play_memory(const struct step *step);
void play_deny_mprotect(const struct step *step);
