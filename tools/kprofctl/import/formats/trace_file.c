/* Lists the file formats by their first bytes. A new import format needs a row in `formats`. */
#include "tools/kprofctl/import/formats/trace_file.h"

#include <errno.h>
#include <string.h>

#include "tools/kprofctl/import/formats/kineto.h"
#include "tools/kprofctl/import/formats/nsys.h"
#include "tools/kprofctl/import/formats/producers.h"

static int refuse_unexported(struct input *input, struct spool *spool, struct failure *failure)
{
	(void)input, (void)spool;
	return failure_set(failure, TRACE_FILE_NOT_EXPORTED,
			   "an Nsight Systems report that is not exported yet");
}

/* The first whose magic bytes begin the content counts. One with no reader is refused. */
static const struct format {
	const char *magic;
	int (*read)(struct input *input, struct spool *spool, struct failure *failure);
	const char *refusal;
} formats[] = {
	{"SQLite format 3", .read = nsys_read},
	{"NVIDIA Tegra Profiler Report", .read = refuse_unexported},
	{"PK\x03\x04", .refusal = "it is a zip archive (unpack it first)"},
	{"\x28\xb5\x2f\xfd", .refusal = "it is compressed twice (unpack it first)"},
	{"\xfd\x37zXZ", .refusal = "it is compressed with xz (unpack it first)"},
	{"BZh", .refusal = "it is compressed with bzip2 (unpack it first)"},
	{"\x1f\x8b", .refusal = "it is compressed twice (unpack it first)"},
	{"version https://", .refusal = "it is a Git LFS pointer (run git lfs pull)"},
	{"", .read = kineto_read},
};

/* Its magic follows a file's name, which is padded with NULs. So no text is taken for one. */
static bool is_tar(const uint8_t *start, size_t length)
{
	static const char magic[] = "\0ustar";
	return length >= 256 + sizeof(magic) && memcmp(start + 256, magic, sizeof(magic) - 1) == 0;
}

static int read_input(struct input *input, struct spool *spool, struct failure *failure)
{
	size_t length;
	const uint8_t *start = input_peek(input, &length);
	if (is_tar(start, length))
		return input_refuse(failure, "it is a tar archive (unpack it first)");
	const struct format *format = formats;
	while (length < strlen(format->magic) ||
	       memcmp(start, format->magic, strlen(format->magic)) != 0)
		format++;
	if (!format->read)
		return input_refuse(failure, format->refusal);

	enum producer producer = *format->magic ? PRODUCER_NONE : producer_of_start(start, length);
	if (producer != PRODUCER_NONE)
		return producer_refuse(producer, failure);

	int rc = format->read(input, spool, failure);
	if (rc == 0)
		input_digest(input, spool_facts(spool)->digest);
	return rc;
}

static int read_file(int fd, const struct input_watcher *watcher, bool as_first_release,
		     struct spool **out, struct failure *failure)
{
	*failure = (struct failure){0};
	struct spool *spool = spool_new();
	if (!spool)
		return spool_explain(-ENOMEM, failure);
	spool_facts(spool)->as_first_release = as_first_release;
	struct input *input = NULL;
	int rc = input_open(fd, watcher, failure, &input);
	if (rc == 0)
		rc = read_input(input, spool, failure);
	input_free(input);
	if (rc < 0) {
		spool_free(spool);
		return rc;
	}
	*out = spool;
	return 0;
}

int trace_file_read(int fd, const struct input_watcher *watcher, struct spool **out,
		    struct failure *failure)
{
	return read_file(fd, watcher, false, out, failure);
}

int trace_file_read_as_first_release(int fd, struct spool **out, struct failure *failure)
{
	return read_file(fd, NULL, true, out, failure);
}
