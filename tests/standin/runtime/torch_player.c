/* The player's kernels, copies and memsets as a library, for a Python program to launch. */
#include "tests/standin/calls.h"
#include "tests/standin/player/launches.h"

#define WORK_KEYS " count duration device stream "

static const struct command commands[] = {
	{"kernel", play_kernel, WORK_KEYS "call name grid block registers dynamic_shared ", false},
	{"memcpy", play_memcpy, WORK_KEYS "bytes ", false},
	{"memset", play_memset, WORK_KEYS "bytes ", false},
	{0},
};

/* Reads a script once, so that playing it allocates nothing. */
STANDIN_EXPORT struct step *standin_read(const char *path);
STANDIN_EXPORT void standin_play(const struct step *script);

struct step *standin_read(const char *path)
{
	launches_load_driver();
	return script_read(path, commands);
}

void standin_play(const struct step *script)
{
	script_play(script);
}
