/* Keeps a forked process from holding its parent's pipes, sockets and locks open. */
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

/* The headers of glibc 2.28 lack it. The number is the same on x86-64 and on AArch64. */
#ifndef SYS_close_range
#define SYS_close_range 436
#endif

/* Closes every descriptor from `first` upwards, as closefrom does from glibc 2.34 on. */
static inline void descriptors_close_from(int first)
{
	if (syscall(SYS_close_range, first, ~0U, 0) == 0)
		return;
	for (long fd = first, end = sysconf(_SC_OPEN_MAX); fd < end; fd++)
		close((int)fd);
}
