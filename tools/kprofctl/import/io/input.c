/* Reads a file in pieces, unpacks gzip and zstd, and hashes the content on the way. */
#include "tools/kprofctl/import/io/input.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include "proto/util/hash.h"

#define RAW_BYTES (32U << 10)
#define GZIP_WINDOW_BITS (16 + MAX_WBITS)

struct input {
	int fd;
	struct input_watcher watcher;
	struct failure *failure;
	XXH3_state_t *hash;

	bool gzipped;
	ZSTD_DStream *zstd; /* NULL for any other file */
	bool inside_member;
	/* Its next_in and avail_in hold the unread part of `raw`, for a plain file too. */
	z_stream stream;
	uint64_t raw_bytes;
	bool raw_ended;
	uint8_t raw[RAW_BYTES];

	uint8_t peeked[INPUT_PEEK_BYTES];
	size_t peeked_length;
	size_t peeked_taken;
};

/* Does nothing while there are unread bytes. Afterwards there are none only at the end. */
static int refill(struct input *input)
{
	if (input->stream.avail_in)
		return 0;
	size_t length = 0;
	while (!input->raw_ended && length < INPUT_PEEK_BYTES) {
		ssize_t got = read(input->fd, input->raw + length, RAW_BYTES - length);
		if (got < 0 && errno != EINTR)
			return failure_set(input->failure, -errno, "cannot read it: %m");
		input->raw_ended = got == 0;
		length += (size_t)MAX(got, 0);
	}
	input->stream.next_in = input->raw;
	input->stream.avail_in = (uInt)length;
	input->raw_bytes += length;
	if (input->watcher.copy)
		input->watcher.copy(input->watcher.context, input->raw, length);
	if (input->watcher.advanced)
		input->watcher.advanced(input->watcher.context, input->raw_bytes);
	return 0;
}

static void copy_step(z_stream *stream)
{
	uInt bytes = MIN(stream->avail_in, stream->avail_out);
	memcpy(stream->next_out, stream->next_in, bytes);
	stream->next_in += bytes;
	stream->avail_in -= bytes;
	stream->next_out += bytes;
	stream->avail_out -= bytes;
}

static int inflate_step(struct input *input)
{
	z_stream *stream = &input->stream;
	if (!input->inside_member && *stream->next_in == 0) {
		/* Like gzip itself, allow the zeros that pad a file to whole blocks. */
		stream->next_in++;
		stream->avail_in--;
		return 0;
	}
	if (!input->inside_member)
		inflateReset(stream);

	int status = inflate(stream, Z_NO_FLUSH);
	input->inside_member = status != Z_STREAM_END;
	if (status == Z_OK || status == Z_STREAM_END)
		return 0;
	if (status == Z_MEM_ERROR)
		return failure_set(input->failure, -ENOMEM, "out of memory");
	if (status == Z_BUF_ERROR)
		return failure_set(input->failure, -EBADMSG,
				   "cut off at byte %" PRIu64 ": the gzip data has no end",
				   input->raw_bytes);
	return failure_set(input->failure, -EBADMSG,
			   "damaged at or before byte %" PRIu64 ": bad gzip data (%s)",
			   input->raw_bytes - stream->avail_in, stream->msg ?: zError(status));
}

static int zstd_step(struct input *input)
{
	z_stream *stream = &input->stream;
	ZSTD_inBuffer from = {stream->next_in, stream->avail_in, 0};
	ZSTD_outBuffer to = {stream->next_out, stream->avail_out, 0};
	size_t status = ZSTD_decompressStream(input->zstd, &to, &from);
	if (ZSTD_isError(status))
		return failure_set(input->failure, -EBADMSG,
				   "damaged at or before byte %" PRIu64 ": bad zstd data (%s)",
				   input->raw_bytes, ZSTD_getErrorName(status));
	input->inside_member = status != 0;
	if (input->inside_member && !from.size && !to.pos)
		return failure_set(input->failure, -EBADMSG,
				   "cut off at byte %" PRIu64 ": the zstd data has no end",
				   input->raw_bytes);
	stream->next_in += from.pos;
	stream->avail_in -= (uInt)from.pos;
	stream->next_out += to.pos;
	stream->avail_out -= (uInt)to.pos;
	return 0;
}

static bool is_packed(const struct input *input)
{
	return input->gzipped || input->zstd;
}

/* pzstd begins its files with a skippable frame. */
static bool starts_as_zstd(const uint8_t *start, size_t length)
{
	return length >= 4 && (memcmp(start, "\x28\xb5\x2f\xfd", 4) == 0 ||
			       (start[0] >> 4 == 5 && memcmp(start + 1, "\x2a\x4d\x18", 3) == 0));
}

static ssize_t produce(struct input *input, uint8_t *buffer, size_t capacity)
{
	z_stream *stream = &input->stream;
	stream->next_out = buffer;
	stream->avail_out = (uInt)capacity;
	while (stream->avail_out) {
		int rc = refill(input);
		if (rc < 0)
			return rc;
		if (!stream->avail_in && !input->inside_member)
			break;
		if (input->gzipped)
			rc = inflate_step(input);
		else if (input->zstd)
			rc = zstd_step(input);
		else
			copy_step(stream);
		if (rc < 0)
			return rc;
	}
	size_t length = capacity - stream->avail_out;
	XXH3_128bits_update(input->hash, buffer, length);
	return (ssize_t)length;
}

static int start(struct input *input)
{
	int rc = refill(input);
	if (rc < 0)
		return rc;
	input->gzipped = input->stream.avail_in >= 2 && memcmp(input->raw, "\x1f\x8b", 2) == 0;
	bool is_zstd = starts_as_zstd(input->raw, input->stream.avail_in);
	input->zstd = is_zstd ? ZSTD_createDStream() : NULL;
	input->hash = XXH3_createState();
	if (!input->hash || (is_zstd && !input->zstd) ||
	    (input->gzipped && inflateInit2(&input->stream, GZIP_WINDOW_BITS) != Z_OK))
		return failure_set(input->failure, -ENOMEM, "out of memory");
	XXH3_128bits_reset(input->hash);
	/* By default the library refuses what `zstd --long` can write. */
	if (is_zstd)
		ZSTD_DCtx_setParameter(input->zstd, ZSTD_d_windowLogMax,
				       ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);

	ssize_t length = produce(input, input->peeked, sizeof(input->peeked));
	input->peeked_length = (size_t)MAX(length, 0);
	return (int)MIN(length, 0);
}

int input_refuse(struct failure *failure, const char *cause)
{
	return failure_set(failure, INPUT_NOT_A_TRACE,
			   "not a PyTorch trace or an Nsight Systems export: %s", cause);
}

int input_open(int fd, const struct input_watcher *watcher, struct failure *failure,
	       struct input **out)
{
	struct input *input = calloc(1, sizeof(*input));
	if (!input)
		return failure_set(failure, -ENOMEM, "out of memory");
	input->fd = fd;
	input->failure = failure;
	if (watcher)
		input->watcher = *watcher;

	int rc = start(input);
	if (rc < 0) {
		input_free(input);
		return rc;
	}
	*out = input;
	return 0;
}

const uint8_t *input_peek(const struct input *input, size_t *length)
{
	*length = input->peeked_length;
	return input->peeked;
}

ssize_t input_read(struct input *input, void *buffer, size_t capacity)
{
	size_t early = MIN(input->peeked_length - input->peeked_taken, capacity);
	memcpy(buffer, input->peeked + input->peeked_taken, early);
	input->peeked_taken += early;
	ssize_t length = produce(input, (uint8_t *)buffer + early, capacity - early);
	return length < 0 ? length : length + (ssize_t)early;
}

int input_keep(struct input *input, struct scratch *content)
{
	struct stat status;
	if (!is_packed(input) && fstat(input->fd, &status) == 0 && S_ISREG(status.st_mode) &&
	    lseek(input->fd, 0, SEEK_CUR) == (off_t)input->raw_bytes) {
		int rc = scratch_adopt(content, input->fd, (uint64_t)status.st_size);
		return rc < 0 ? failure_set(input->failure, rc, "cannot read it: %m") : 0;
	}
	uint8_t piece[RAW_BYTES];
	ssize_t length;
	while ((length = input_read(input, piece, sizeof(piece))) > 0) {
		int rc = scratch_append(content, piece, (size_t)length);
		if (rc < 0)
			return scratch_explain(rc, input->failure);
	}
	return (int)length;
}

int input_skip_rest(struct input *input)
{
	uint8_t ignored[RAW_BYTES];
	ssize_t length = 1;
	while (length > 0)
		length = input_read(input, ignored, sizeof(ignored));
	return (int)length;
}

int input_verify(struct input *input)
{
	return is_packed(input) ? input_skip_rest(input) : 0;
}

void input_digest(const struct input *input, uint8_t digest[INPUT_DIGEST_BYTES])
{
	XXH128_canonical_t canonical;
	XXH128_canonicalFromHash(&canonical, XXH3_128bits_digest(input->hash));
	memcpy(digest, canonical.digest, INPUT_DIGEST_BYTES);
}

void input_free(struct input *input)
{
	if (!input)
		return;
	if (input->gzipped)
		inflateEnd(&input->stream);
	ZSTD_freeDStream(input->zstd);
	XXH3_freeState(input->hash);
	free(input);
}
