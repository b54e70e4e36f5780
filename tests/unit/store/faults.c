/* Wraps the allocator and SQLite's file system, so that a chosen call fails. */
#include "tests/unit/store/faults.h"

#include <errno.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool armed;
static bool struck;
static bool is_lasting;
static enum fault armed_fault;
static long calls_left;
static long sqlite_stride = 1;
static long sqlite_allocations;

void faults_sample_sqlite(long stride)
{
	sqlite_stride = stride;
}

void faults_arm(enum fault fault, long nth, bool lasting)
{
	armed = true;
	struck = false;
	is_lasting = lasting;
	armed_fault = fault;
	calls_left = nth;
	sqlite_allocations = 0;
}

bool faults_disarm(void)
{
	armed = false;
	return struck;
}

static bool fails(enum fault fault)
{
	if (!armed || fault != armed_fault || (--calls_left != 0 && !(struck && is_lasting)))
		return false;
	struck = true;
	errno = fault == FAULT_ALLOCATION ? ENOMEM : is_lasting ? ENOSPC : EIO;
	return true;
}

#define WRAP(function, type, parameters, arguments)                                  \
	__typeof__(function) __real_##function, __wrap_##function;                   \
	type __wrap_##function parameters                                            \
	{                                                                            \
		return fails(FAULT_ALLOCATION) ? NULL : __real_##function arguments; \
	}

WRAP(malloc, void *, (size_t bytes), (bytes))
WRAP(calloc, void *, (size_t count, size_t bytes), (count, bytes))
WRAP(realloc, void *, (void *old, size_t bytes), (old, bytes))
WRAP(reallocarray, void *, (void *old, size_t count, size_t bytes), (old, count, bytes))
WRAP(strdup, char *, (const char *text), (text))

static sqlite3_mem_methods real_memory;

static bool fails_for_sqlite(void)
{
	return ++sqlite_allocations % sqlite_stride == 0 && fails(FAULT_ALLOCATION);
}

static void *allocate_for_sqlite(int bytes)
{
	return fails_for_sqlite() ? NULL : real_memory.xMalloc(bytes);
}

static void *reallocate_for_sqlite(void *old, int bytes)
{
	return fails_for_sqlite() ? NULL : real_memory.xRealloc(old, bytes);
}

/* A write that fails leaves half of itself behind. */
static ssize_t write_for_sqlite(int fd, const void *data, size_t bytes, off_t offset)
{
	if (!fails(FAULT_WRITE))
		return pwrite(fd, data, bytes, offset);
	int error = errno;
	ssize_t written = pwrite(fd, data, bytes / 2, offset);
	errno = written < 0 ? errno : error;
	return -1;
}

static int truncate_for_sqlite(int fd, off_t bytes)
{
	return fails(FAULT_WRITE) ? -1 : ftruncate(fd, bytes);
}

/* The two sync functions replace glibc's, in SQLite's shared library too. */
__attribute__((visibility("default"))) int fdatasync(int fildes)
{
	(void)fildes;
	return fails(FAULT_WRITE) ? -1 : 0;
}

__attribute__((visibility("default"))) int fsync(int fd)
{
	return fdatasync(fd);
}

__attribute__((constructor)) static void hook_sqlite(void)
{
	sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
	sqlite3_config(SQLITE_CONFIG_GETMALLOC, &real_memory);
	sqlite3_mem_methods memory = real_memory;
	memory.xMalloc = allocate_for_sqlite;
	memory.xRealloc = reallocate_for_sqlite;
	sqlite3_config(SQLITE_CONFIG_MALLOC, &memory);

	sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);
	vfs->xSetSystemCall(vfs, "pwrite", (sqlite3_syscall_ptr)(void *)write_for_sqlite);
	vfs->xSetSystemCall(vfs, "pwrite64", (sqlite3_syscall_ptr)(void *)write_for_sqlite);
	vfs->xSetSystemCall(vfs, "ftruncate", (sqlite3_syscall_ptr)(void *)truncate_for_sqlite);
}
