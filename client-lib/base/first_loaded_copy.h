/*
 * A process can load libkprof twice, when it links one file and an injection variable names
 * another. The later copy then passes its calls on to the first, so the process stays one source.
 */
#pragma once

/* Returns the function of that name in the first copy, or NULL if this is it, or it has none. */
void *first_loaded_copy_find(const char *function);
