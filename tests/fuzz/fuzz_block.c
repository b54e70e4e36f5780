/*
 * Any bytes are either refused, or are a sound block that survives another round trip. The input
 * is a stored block without its checksum, which no mutation would get right.
 */
#include <errno.h>
#include <string.h>

#include "proto/util/hash.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint64_t checksum = XXH3_64bits(data, size);
	uint8_t *stored = malloc(size + CODEC_CHECKSUM_BYTES);
	REQUIRE(stored);
	memcpy(mempcpy(stored, data, size), &checksum, CODEC_CHECKSUM_BYTES);

	static struct codec codec;
	struct block block;
	struct cursor in = {.data = stored, .remaining = size + CODEC_CHECKSUM_BYTES};
	int rc = codec_decode(&codec, in, &block);
	REQUIRE(rc == 0 || rc == -EBADMSG);
	if (rc == 0)
		check_block(&block);
	block_release(&block);
	free(stored);
	return 0;
}
