/* Runs the player's commands that inspect or restrict its own process. */
#include "tests/standin/player/process.h"

#include "proto/util/array.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

void play_memory(const struct step *step)
{
	char line[256];
	FILE *file = fopen("/proc/self/statm", "re");
	if (!file || !fgets(line, sizeof(line), file))
		step_fail(step, "cannot read /proc/self/statm", strerror(errno));
	fclose(file);
	long resident_pages = strtol(line + strcspn(line, " "), NULL, 10);
	printf("%ld\n", resident_pages * (getpagesize() / 1024));
	fflush(stdout);
}

/* Larger requests pass, since they are for threads' stacks and heaps. */
void play_deny_mprotect(const struct step *step)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 5),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, 2 * (uint32_t)getpagesize(), 3, 0),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_WRITE, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = {ARRAY_LENGTH(filter), filter};
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
		step_fail(step, "cannot install the filter", strerror(errno));
}
