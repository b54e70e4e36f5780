/* Finds users' names, and remembers them, since a look-up may go to a directory server. */
#pragma once

#include <stdint.h>

/*
 * Returns the user's name on this machine, or else the uid as text. It lasts until the program
 * ends, and is NULL only if memory ran out. Only one thread may call this.
 */
const char *user_name(uint32_t uid);
