/* Any file is either refused with a reason, or gives rows that a daemon would take. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "tools/kprofctl/import/formats/trace_file.h"
#include "tools/kprofctl/import/signature_cache.h"

struct playback {
	struct signature_cache *signatures;
	uint64_t rows;
	uint32_t process;
};

static int check_row(void *context, const struct spool_row *row)
{
	struct playback *playback = context;
	playback->rows++;
	REQUIRE(row->process >= playback->process);
	playback->process = row->process;
	if (row->lost)
		return 0;

	const uint64_t *values = row->values;
	struct cached_signature *signature;
	REQUIRE(signature_cache_find(playback->signatures, values[COLUMN_SHAPE], &signature) == 0);
	REQUIRE(signature->name.kind == row->kind && signature->name.length > 0);
	REQUIRE(record_times_valid(values[COLUMN_START], values[COLUMN_DURATION]));
	REQUIRE(values[COLUMN_DEVICE] < LIMIT_DEVICES || values[COLUMN_DEVICE] == VALUE_UNKNOWN);
	if (row->kind == KPROF__KIND__KIND_RANGE)
		REQUIRE(signature->name.category && values[COLUMN_SELF] <= values[COLUMN_DURATION]);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = memfd_create("trace", 0);
	REQUIRE(fd >= 0 && pwrite(fd, data, size, 0) == (ssize_t)size);
	struct spool *spool = NULL;
	struct failure failure = {0};
	int rc = trace_file_read(fd, NULL, &spool, &failure);
	close(fd);
	if (rc < 0) {
		REQUIRE(!spool && *failure.message && !strchr(failure.message, '\n'));
		return 0;
	}

	struct playback playback = {.signatures = signature_cache_new(spool)};
	REQUIRE(spool_play(spool, (struct row_sink){check_row, &playback}) == 0);
	REQUIRE(playback.rows == spool_record_count(spool));
	signature_cache_free(playback.signatures);
	spool_free(spool);
	return 0;
}
