/* CUPTI's settings: the activity attributes and the type of thread ids. Any thread. */
#pragma once

#include <stdint.h>

/* Gives every setting its release's default. */
void attributes_reset(void);
/* The calling thread's id, as records show it. */
uint32_t attributes_thread_id(void);
