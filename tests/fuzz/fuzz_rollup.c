/*
 * Any bytes are either refused, or are a sound rollup or busy rollup. The input lacks the checksum.
 */
#include <errno.h>
#include <string.h>

#include "daemon/store/busy/busy_rollup.h"
#include "proto/util/hash.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/fuzz.h"

static void try_as_busy_rollup(struct cursor in)
{
	struct busy_rollup rollup;
	int rc = busy_rollup_decode(in, 0, &rollup);
	REQUIRE(rc == 0 || rc == -EBADMSG);
	if (rc == 0) {
		struct buffer stored = {0};
		struct busy_rollup again;
		REQUIRE(busy_rollup_encode(&rollup, 0, &stored) == 0);
		REQUIRE(busy_rollup_decode((struct cursor){stored.data, stored.length, false}, 0,
					   &again) == 0);
		REQUIRE(again.overlap_count == rollup.overlap_count &&
			again.may_overcount == rollup.may_overcount &&
			memcmp(again.ns, rollup.ns, sizeof(again.ns)) == 0);
		busy_rollup_release(&again);
		buffer_release(&stored);
	}
	busy_rollup_release(&rollup);
}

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
	try_as_busy_rollup(in);
	free(stored);
	return 0;
}
