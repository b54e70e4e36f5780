/* Any bytes are either refused, or are a sound rollup. The input lacks the checksum. */
#include <errno.h>
#include <string.h>

#include "proto/util/hash.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint32_t checksum = (uint32_t)XXH3_64bits(data, size);
	uint8_t *stored = malloc(size + sizeof(checksum));
	REQUIRE(stored);
	memcpy(mempcpy(stored, data, size), &checksum, sizeof(checksum));

	struct rollup rollup;
	struct cursor in = {.data = stored, .remaining = size + sizeof(checksum)};
	int rc = rollup_decode(in, 0, &rollup);
	REQUIRE(rc == 0 || rc == -EBADMSG);
	if (rc == 0)
		check_rollup(&rollup);
	rollup_release(&rollup);
	free(stored);
	return 0;
}
