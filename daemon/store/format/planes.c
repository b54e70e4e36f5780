/*
 * Compresses a column by byte planes: plane N holds byte N of every value. Residuals are small, so
 * the high planes are constant and cost nothing.
 *
 *     a column       a mask of the planes that vary, the bytes of the others as one number, and
 *                    then each varying plane, packed
 *     packed bytes   the length of a zstd frame and that frame, or 0 and the bytes as they are
 */
#include "daemon/store/format/planes.h"

#include <errno.h>
#include <string.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "proto/model/records.h"
#include "proto/util/vector.h"

#define COMPRESSION_LEVEL 1
/* In a plane, a short match is chance: it takes time and saves nothing. */
#define MIN_MATCH_BYTES 7
/* The table is cleared for each plane. */
#define HASH_BITS 12
/* Below this, zstd's header costs more than it can save. */
#define MIN_COMPRESSED_BYTES 24

void planes_release(struct planes *planes)
{
	ZSTD_freeCCtx(planes->compressor);
	ZSTD_freeDCtx(planes->decompressor);
	buffer_release(&planes->scratch);
	*planes = (struct planes){0};
}

static ZSTD_CCtx *new_compressor(void)
{
	ZSTD_CCtx *compressor = ZSTD_createCCtx();
	if (compressor) {
		ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
		ZSTD_CCtx_setParameter(compressor, ZSTD_c_minMatch, MIN_MATCH_BYTES);
		ZSTD_CCtx_setParameter(compressor, ZSTD_c_hashLog, HASH_BITS);
	}
	return compressor;
}

static size_t compress(struct planes *planes, const uint8_t *bytes, size_t count, uint8_t *out)
{
	if (!planes->compressor)
		planes->compressor = new_compressor();
	if (!planes->compressor)
		return 0;
	size_t packed =
		ZSTD_compress2(planes->compressor, out, ZSTD_compressBound(count), bytes, count);
	return ZSTD_isError(packed) ? 0 : packed;
}

void planes_encode_bytes(struct planes *planes, const uint8_t *bytes, size_t count,
			 struct buffer *out)
{
	const size_t length_room = 16;
	uint8_t *room = buffer_reserve(out, length_room + ZSTD_compressBound(count));
	if (!room)
		return;
	size_t packed = count < MIN_COMPRESSED_BYTES
				? 0
				: compress(planes, bytes, count, room + length_room);
	if (packed >= count)
		packed = 0;
	buffer_append_varint(out, packed);
	memmove(out->data + out->length, packed ? room + length_room : bytes,
		packed ? packed : count);
	out->length += packed ? packed : count;
}

/* Points *bytes into the input, or else at `room`, which it fills. */
static int unpack(struct planes *planes, struct cursor *in, size_t count, uint8_t *room,
		  const uint8_t **bytes)
{
	size_t packed = cursor_varint(in);
	*bytes = cursor_take(in, packed ? packed : count);
	if (!*bytes)
		return -EBADMSG;
	if (packed == 0)
		return 0;

	if (!planes->decompressor)
		planes->decompressor = ZSTD_createDCtx();
	if (!room || !planes->decompressor)
		return -ENOMEM;
	size_t unpacked = ZSTD_decompressDCtx(planes->decompressor, room, count, *bytes, packed);
	*bytes = room;
	if (ZSTD_getErrorCode(unpacked) == ZSTD_error_memory_allocation)
		return -ENOMEM;
	return unpacked == count ? 0 : -EBADMSG;
}

int planes_decode_bytes(struct planes *planes, struct cursor *in, size_t count,
			const uint8_t **bytes)
{
	buffer_clear(&planes->scratch);
	return unpack(planes, in, count, buffer_reserve(&planes->scratch, count), bytes);
}

/* Writes the four planes of the values' lower or upper halves. Returns the bits that vary. */
static VECTORIZED uint64_t split_half(const uint64_t *restrict values, size_t count, unsigned shift,
				      uint8_t *restrict bytes)
{
	uint64_t varying_bits = 0;
	for (size_t i = 0; i < count; i++) {
		varying_bits |= values[i] ^ values[0];
		uint32_t half = (uint32_t)(values[i] >> shift);
		bytes[i] = (uint8_t)half;
		bytes[count + i] = (uint8_t)(half >> 8);
		bytes[2 * count + i] = (uint8_t)(half >> 16);
		bytes[3 * count + i] = (uint8_t)(half >> 24);
	}
	return varying_bits;
}

void planes_encode(struct planes *planes, const uint64_t *values, size_t count, struct buffer *out)
{
	buffer_clear(&planes->scratch);
	uint8_t *bytes = buffer_reserve(&planes->scratch, 4 * count);
	if (!bytes) {
		out->failed = true;
		return;
	}
	uint64_t varying_bits = split_half(values, count, 0, bytes);
	unsigned mask = 0;
	uint64_t constant = values[0];
	for (unsigned plane = 0; plane < 8; plane++) {
		if ((varying_bits >> 8 * plane) & 0xff) {
			mask |= 1U << plane;
			constant &= ~(UINT64_C(0xff) << 8 * plane);
		}
	}
	buffer_append_varint(out, mask);
	buffer_append_varint(out, constant);

	for (unsigned plane = 0; mask >> plane; plane++) {
		if (plane == 4)
			split_half(values, count, 32, bytes);
		if (mask & 1U << plane)
			planes_encode_bytes(planes, bytes + plane % 4 * count, count, out);
	}
}

/* Four planes make the lower or the upper half of each value. One that is constant has zeros. */
struct half {
	const uint8_t *planes[4];
};

static inline uint32_t half_at(struct half half, size_t i)
{
	uint16_t low = (uint16_t)(half.planes[0][i] | half.planes[1][i] << 8);
	uint16_t high = (uint16_t)(half.planes[2][i] | half.planes[3][i] << 8);
	return low | (uint32_t)high << 16;
}

static VECTORIZED void set_lower_half(struct half half, size_t count, uint64_t constant,
				      uint64_t *restrict values)
{
	for (size_t i = 0; i < count; i++)
		values[i] = constant | half_at(half, i);
}

static VECTORIZED void add_upper_half(struct half half, size_t count, uint64_t *restrict values)
{
	for (size_t i = 0; i < count; i++)
		values[i] |= (uint64_t)half_at(half, i) << 32;
}

static VECTORIZED void fill(uint64_t *values, size_t count, uint64_t constant)
{
	for (size_t i = 0; i < count; i++)
		values[i] = constant;
}

int planes_skip(struct cursor *in, size_t count)
{
	uint64_t mask = cursor_varint(in);
	cursor_varint(in);
	for (int plane = __builtin_popcountll(mask); plane > 0; plane--) {
		size_t packed = cursor_varint(in);
		cursor_take(in, packed ? packed : count);
	}
	return in->failed || mask > 0xff ? -EBADMSG : 0;
}

static int unpack_half(struct planes *planes, struct cursor *in, size_t count, uint64_t mask,
		       struct half *half)
{
	buffer_clear(&planes->scratch);
	uint8_t *room = buffer_reserve(&planes->scratch, 4 * count);
	const uint8_t *zeros = NULL;
	int rc = room ? 0 : -ENOMEM;
	for (unsigned plane = 0; rc == 0 && plane < 4; plane++, room += count) {
		if (mask & 1U << plane)
			rc = unpack(planes, in, count, room, &half->planes[plane]);
		else
			half->planes[plane] = zeros = zeros ?: memset(room, 0, count);
	}
	return rc;
}

int planes_decode(struct planes *planes, struct cursor *in, size_t count, uint64_t *values)
{
	uint64_t mask = cursor_varint(in);
	uint64_t constant = cursor_varint(in);
	if (in->failed || mask > 0xff)
		return -EBADMSG;
	if (mask == 0) {
		fill(values, count, constant);
		return 0;
	}
	struct half half;
	int rc = unpack_half(planes, in, count, mask, &half);
	if (rc < 0)
		return rc;
	set_lower_half(half, count, constant, values);
	if (mask >> 4 == 0)
		return 0;
	rc = unpack_half(planes, in, count, mask >> 4, &half);
	if (rc == 0)
		add_upper_half(half, count, values);
	return rc;
}
