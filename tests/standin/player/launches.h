/* The commands that use the GPU. Each starts CUDA if need be, as the runtime does. */
#pragma once

#include "tests/standin/player/script.h"

/* Loads the stand-in driver without starting it, unless STANDIN_DRIVER is `none`. */
void launches_load_driver(void);
/* Finishes all unfinished work, without starting CUDA. */
void launches_finish(void);

void play_init(const struct step *step);
void play_kernel(const struct step *step);
void play_memcpy(const struct step *step);
void play_memcpy2(const struct step *step);
void play_memset(const struct step *step);
void play_unknown(const struct step *step);
void play_graph(const struct step *step);
void play_drop(const struct step *step);
void play_sync(const struct step *step);
void play_unload(const struct step *step);
void play_hang(const struct step *step);
void play_exhaust_device_buffers(const struct step *step);
void play_shutdown(const struct step *step);
