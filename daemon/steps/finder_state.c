/* Stores what a finder keeps between timelines, as varints that end with a checksum. */
#include <errno.h>
#include <string.h>

#include "daemon/steps/finder.h"
#include "proto/util/array.h"
#include "proto/util/hash.h"

/* Changing this makes every finder start afresh, so a new layout needs a new number. */
#define LAYOUT 1

int finder_encode(const struct finder *finder, struct buffer *out)
{
	const struct pattern *pattern = &finder->known.pattern;
	const uint64_t numbers[] = {
		finder->length_ns,      finder->step_ns,
		finder->mark.kind,      finder->mark.optimizer,
		finder->mark.time_ns,   finder->known.sure + 2 * finder->max_records,
		pattern->rule.boundary, pattern->rule.spacing,
		pattern->rule.offset,   pattern->kernels,
		pattern->traits,        pattern->name_count,
	};
	buffer_clear(out);
	for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
		buffer_append_varint(out, numbers[i]);
	for (size_t i = 0; i < pattern->name_count; i++) {
		buffer_append_varint(out, pattern->names[i].hash);
		buffer_append_varint(out, pattern->names[i].calls);
		buffer_append_varint(out, pattern->names[i].traits);
	}
	for (size_t i = 0; i < NAME_SET_WORDS; i++)
		buffer_append_varint(out, finder->called.words[i]);
	if (!out->failed)
		buffer_append_varint(out, XXH3_64bits_withSeed(out->data, out->length, LAYOUT));
	return out->failed ? -ENOMEM : 0;
}

static bool read_finder(struct cursor in, struct finder *finder)
{
	const struct cursor all = in;
	struct pattern *pattern = &finder->known.pattern;
	finder->length_ns = cursor_varint(&in);
	finder->step_ns = cursor_varint(&in);
	finder->mark.kind = (enum mark_kind)(cursor_varint(&in) % MARK_KIND_COUNT);
	finder->mark.optimizer = cursor_varint(&in);
	finder->mark.time_ns = cursor_varint(&in);
	/* The two share a number, so a finder that was stored without the second can be read. */
	uint64_t both = cursor_varint(&in);
	finder->known.sure = both % 2;
	finder->max_records = both / 2;
	pattern->rule.boundary = cursor_varint(&in);
	pattern->rule.spacing = cursor_varint(&in);
	pattern->rule.offset = cursor_varint(&in);
	pattern->kernels = cursor_varint(&in);
	pattern->traits = (unsigned)cursor_varint(&in);
	pattern->name_count = cursor_varint(&in);
	if (pattern->name_count > PATTERN_MAX_NAMES)
		return false;
	for (size_t i = 0; i < pattern->name_count; i++) {
		pattern->names[i].hash = cursor_varint(&in);
		pattern->names[i].calls = (uint32_t)cursor_varint(&in);
		pattern->names[i].traits = (uint32_t)cursor_varint(&in);
	}
	for (size_t i = 0; i < NAME_SET_WORDS; i++)
		finder->called.words[i] = cursor_varint(&in);
	if (in.failed)
		return false;
	uint64_t checksum = XXH3_64bits_withSeed(all.data, all.remaining - in.remaining, LAYOUT);
	return cursor_varint(&in) == checksum;
}

void finder_decode(struct cursor in, uint64_t until_ns, struct finder *finder)
{
	if (!read_finder(in, finder))
		memset(finder, 0, sizeof(*finder));
	finder->until_ns = until_ns;
}
