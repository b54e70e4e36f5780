/* The checks on who calls CUPTI, and when. Any thread. */
#pragma once

#include "tests/standin/calls.h"

#include <stdbool.h>

/* Begins each entry point. The call counts as in progress until the enclosing block ends. */
#define ENTER(argument)       \
	CALLS_NOTE(argument); \
	__attribute__((cleanup(entry_end), unused)) bool entry_counted = entry_begin()

bool entry_begin(void);
void entry_end(const bool *counted);

/* From now on, a call in a forked child is a misuse. */
void entry_note_started(void);
/* Marks this thread as CUPTI's worker, whose callbacks may call CUPTI while it is finalized. */
void entry_note_worker(void);
/* While this is on, a call in progress on any other thread is a misuse. */
void entry_set_finalizing(bool on);
/*
 * Whether the call that returns to `caller` is libkprof's own, and not one that its hooks pass on
 * for the program.
 */
bool entry_is_from_kprof(const void *caller);
