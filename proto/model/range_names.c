/* Finds the counters in a range's name. */
#include "proto/model/range_names.h"

#include <stdbool.h>
#include <string.h>

#include "proto/util/array.h"
#include "proto/util/hash.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"

/* Returns the length of emit_nvtx()'s counter at the start of `text`, or 0 if there is none. */
static size_t counter_bytes(const char *text)
{
	static const char *const counters[] = {", seq = ", ", stashed seq = ", ", op_id = "};
	static const char list[] = ", input_op_ids = [";
	for (size_t i = 0; i < ARRAY_LENGTH(counters); i++) {
		size_t start = strlen(counters[i]);
		if (strncmp(text, counters[i], start) != 0)
			continue;
		size_t end = start + strspn(text + start, DIGITS);
		return end > start && (text[end] == ',' || text[end] == '\0') ? end : 0;
	}
	return strncmp(text, list, strlen(list)) == 0 ? strlen(text) : 0;
}

size_t range_name_strip(char *name)
{
	size_t length = 0;
	for (const char *text = name; *text;) {
		size_t skipped = counter_bytes(text);
		size_t kept = skipped ? 0 : 1 + strcspn(text + 1, ",");
		memmove(name + length, text, kept);
		length += kept;
		text += skipped + kept;
	}
	name[length] = '\0';
	return length;
}

uint64_t range_name_family(const char *name)
{
	uint64_t hash = 0;
	while (*name) {
		size_t length = strspn(name, HEX_DIGITS);
		bool is_number = false;
		for (size_t i = 0; i < length; i++)
			is_number |= name[i] <= '9';
		if (length == 0)
			length = strcspn(name, HEX_DIGITS);
		if (!is_number)
			hash = XXH3_64bits_withSeed(name, length, hash);
		name += length;
	}
	return hash;
}
