/* A fork for test programs that also works under AddressSanitizer. */
#pragma once

#include <glob.h>
#include <stdio.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
/* Counts the threads of this process that do not sleep, which includes the caller. */
static inline size_t count_awake_threads(void)
{
	glob_t found = {0};
	size_t awake = 0;
	glob("/proc/self/task/*/stat", 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		FILE *stat = fopen(found.gl_pathv[i], "r");
		char state = 'S';
		if (stat && fscanf(stat, "%*d (%*[^)]) %c", &state) == 1)
			awake += state != 'S';
		if (stat)
			fclose(stat);
	}
	globfree(&found);
	return awake;
}
#endif

/*
 * Unlike glibc's, the allocator of GCC 12's AddressSanitizer takes no lock around a fork. A child
 * hangs if another thread was allocating, so this first gives the others two seconds to fall
 * asleep.
 */
static inline pid_t quiet_fork(void)
{
#ifdef __SANITIZE_ADDRESS__
	for (int tries = 0; tries < 2000 && count_awake_threads() > 1; tries++)
		usleep(1000);
#endif
	return fork();
}
