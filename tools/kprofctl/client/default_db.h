/* Chooses the file that a command uses if it is given none and no daemon runs. */
#pragma once

#include <stdbool.h>

/*
 * Sets *path to ./kprof.db or, on a network file system, to ./kprof.HOST.db, and says which. The
 * text is static. Unless the command `creates`, the file has to exist, and those of other hosts are
 * named; one that only `reads` takes another host's if it is the only file. `dir` is where no
 * daemon was found. Reports any error and returns an exit status.
 */
int default_db_choose(const char *dir, bool creates, bool reads, const char **path);
