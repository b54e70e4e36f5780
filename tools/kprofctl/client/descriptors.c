/* Closes a range of file descriptors, also on kernels that lack close_range. */
#include "tools/kprofctl/client/descriptors.h"

#include <sys/syscall.h>
#include <unistd.h>

void descriptors_close_from(int first)
{
#ifdef SYS_close_range
	if (syscall(SYS_close_range, first, ~0U, 0) == 0)
		return;
#endif
	for (long fd = first, end = sysconf(_SC_OPEN_MAX); fd < end; fd++)
		close((int)fd);
}
