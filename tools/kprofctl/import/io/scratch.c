/* Keeps the newest bytes in memory, and the earlier ones in an unlinked temporary file. */
#include "tools/kprofctl/import/io/scratch.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TAIL_BYTES (128U << 10)

const char *scratch_dir(void)
{
	const char *dir = getenv("TMPDIR");
	return dir && *dir ? dir : "/tmp";
}

static int make_file(struct scratch *scratch)
{
	char *path;
	if (asprintf(&path, "%s/kprof-import-XXXXXX", scratch_dir()) < 0)
		return -ENOMEM;
	scratch->fd = mkostemp(path, O_CLOEXEC);
	scratch->has_file = scratch->fd >= 0;
	int rc = scratch->has_file && unlink(path) == 0 ? 0 : -errno;
	free(path);
	return rc;
}

static int write_out(struct scratch *scratch, const uint8_t *data, size_t bytes)
{
	int rc = scratch->has_file ? 0 : make_file(scratch);
	for (size_t done = 0; rc == 0 && done < bytes;) {
		ssize_t step = TEMP_FAILURE_RETRY(write(scratch->fd, data + done, bytes - done));
		if (step < 0)
			return -errno;
		done += (size_t)step;
		scratch->written_bytes += (uint64_t)step;
	}
	return rc;
}

int scratch_adopt(struct scratch *scratch, int fd, uint64_t bytes)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (copy < 0)
		return -errno;
	*scratch = (struct scratch){.fd = copy, .has_file = true, .written_bytes = bytes};
	return 0;
}

uint64_t scratch_size(const struct scratch *scratch)
{
	return scratch->written_bytes + scratch->tail.length;
}

int scratch_append(struct scratch *scratch, const void *data, size_t bytes)
{
	if (scratch->tail.length + bytes <= TAIL_BYTES) {
		buffer_append(&scratch->tail, data, bytes);
		return scratch->tail.failed ? -ENOMEM : 0;
	}
	int rc = write_out(scratch, scratch->tail.data, scratch->tail.length);
	buffer_clear(&scratch->tail);
	return rc < 0 ? rc : write_out(scratch, data, bytes);
}

int scratch_read(const struct scratch *scratch, uint64_t offset, void *data, size_t bytes)
{
	assert(offset + bytes <= scratch_size(scratch));
	uint8_t *to = data;
	while (bytes && offset < scratch->written_bytes) {
		ssize_t step = TEMP_FAILURE_RETRY(pread(scratch->fd, to, bytes, (off_t)offset));
		if (step <= 0)
			return step < 0 ? -errno : -EIO;
		to += step;
		offset += (uint64_t)step;
		bytes -= (size_t)step;
	}
	if (bytes)
		memcpy(to, scratch->tail.data + (offset - scratch->written_bytes), bytes);
	return 0;
}

void scratch_release(struct scratch *scratch)
{
	if (scratch->has_file)
		close(scratch->fd);
	buffer_release(&scratch->tail);
	*scratch = (struct scratch){0};
}

int scratch_explain(int rc, struct failure *failure)
{
	if (rc == -ENOMEM)
		return failure_set(failure, rc, "out of memory");
	return failure_set(failure, rc,
			   "cannot keep a temporary file in %s: %s (TMPDIR chooses another folder)",
			   scratch_dir(), strerror(-rc));
}
