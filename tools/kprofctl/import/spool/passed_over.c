/* Keeps a few named counts and their total. */
#include "tools/kprofctl/import/spool/passed_over.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "proto/util/text_buffer.h"

void passed_over_add(struct passed_over *passed, const char *name, size_t length, uint64_t count)
{
	char shown[sizeof(passed->groups[0].name)] = {0};
	for (size_t i = 0; i < MIN(length, sizeof(shown) - 1); i++)
		shown[i] = (char)(name[i] >= ' ' && name[i] <= '~' ? name[i] : '?');
	passed->total += count;
	for (size_t i = 0; i < PASSED_OVER_GROUPS; i++) {
		if (!passed->groups[i].count)
			memcpy(passed->groups[i].name, shown, sizeof(shown));
		if (strcmp(passed->groups[i].name, shown) == 0) {
			passed->groups[i].count += count;
			return;
		}
	}
}

void passed_over_describe(const struct passed_over *passed, struct buffer *out)
{
	uint64_t rest = passed->total;
	text_append_format(out, "%" PRIu64 " event%s (", rest, rest == 1 ? "" : "s");
	for (size_t i = 0; i < PASSED_OVER_GROUPS && passed->groups[i].count; i++) {
		const char *name = passed->groups[i].name;
		text_append_format(out, "%s%s %" PRIu64, i ? ", " : "",
				   *name ? name : "no category", passed->groups[i].count);
		rest -= passed->groups[i].count;
	}
	if (rest)
		text_append_format(out, ", others %" PRIu64, rest);
	text_append(out, ")");
}
