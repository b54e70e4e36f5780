/* Cuts a text into words and numbers, and takes the numbers that follow the name of an axis. */
#include "tools/kprofctl/import/formats/rank_tag.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "proto/model/records.h"
#include "proto/util/array.h"

/* A longer number is a time or a pid. */
#define RANK_DIGITS_MAX 6

struct word {
	const char *text;
	size_t length;
};

static bool is_word(struct word word, const char *wanted)
{
	return word.length == strlen(wanted) && strncasecmp(word.text, wanted, word.length) == 0;
}

/* Returns the axis that `word` names after the word `before`, or AXIS_COUNT. */
static enum rank_axis axis_of(struct word before, struct word word)
{
	static const char *const axes[AXIS_COUNT] = {"globalrank", "tp", "dp", "pp", "ep"};
	static const char *const other_ranks[] = {"local", "node", "machine", "group",
						  "lora",  "low",  "max",     "num",
						  "per",   "cp",   "sp",      "mp"};
	bool is_rank = is_word(word, "rank");
	for (int axis = 0; axis < AXIS_COUNT; axis++)
		if (is_word(is_rank ? before : word, axes[axis]))
			return axis;
	for (size_t i = 0; i < ARRAY_LENGTH(other_ranks); i++)
		is_rank &= !is_word(before, other_ranks[i]);
	return is_rank ? AXIS_RANK : AXIS_COUNT;
}

static struct word take_while(const char **at, const char *end, int (*belongs)(int))
{
	struct word word = {*at, 0};
	for (; *at < end && belongs((uint8_t) * *at); ++*at)
		word.length++;
	return word;
}

static int is_separator(int c)
{
	return c && strchr("-_ .=:#", c);
}

static uint64_t number_of(struct word digits)
{
	uint64_t number = 0;
	for (size_t i = 0; i < digits.length; i++)
		number = number * 10 + (uint64_t)(digits.text[i] - '0');
	return number;
}

/* Returns whether the text goes on as rank0-7 does, which names several ranks. */
static bool starts_range_end(const char *at, const char *end, uint64_t first)
{
	if (at == end || *at++ != '-')
		return false;
	struct word digits = take_while(&at, end, isdigit);
	return digits.length && digits.length <= 3 && number_of(digits) > first;
}

bool rank_tag_parse(const char *text, size_t length, struct rank_tag *tag)
{
	memset(tag, 0xff, sizeof(*tag));
	bool found = false;
	struct word before = {"", 0};
	for (const char *at = text, *end = text + length; at < end;) {
		struct word word = take_while(&at, end, isalpha);
		if (!word.length) {
			before.length = 0;
			at++;
			continue;
		}
		take_while(&at, end, is_separator);
		struct word digits = take_while(&at, end, isdigit);
		enum rank_axis axis = axis_of(before, word);
		before = digits.length ? (struct word){"", 0} : word;
		if (axis == AXIS_COUNT || !digits.length || digits.length > RANK_DIGITS_MAX)
			continue;
		bool differs = tag->places[axis] != VALUE_UNKNOWN &&
			       tag->places[axis] != number_of(digits);
		if (differs ||
		    (axis == AXIS_RANK && starts_range_end(at, end, number_of(digits)))) {
			memset(tag, 0xff, sizeof(*tag));
			return false;
		}
		tag->places[axis] = number_of(digits);
		found = true;
	}
	return found;
}

static bool is_first_or_absent(uint64_t place)
{
	return place == 0 || place == VALUE_UNKNOWN;
}

static uint64_t rank_of_name(const char *name, size_t length)
{
	struct rank_tag tag;
	rank_tag_parse(name, length, &tag);
	if (tag.places[AXIS_RANK] != VALUE_UNKNOWN)
		return tag.places[AXIS_RANK];
	/* Only SGLang's spelling is a place: the tp8 of other names is the size of the group. */
	bool is_place = memmem(name, length, "-TP-", 4) || strncmp(name, "TP-", 3) == 0;
	if (is_place && is_first_or_absent(tag.places[AXIS_DATA]) &&
	    is_first_or_absent(tag.places[AXIS_PIPELINE]))
		return tag.places[AXIS_TENSOR];
	return VALUE_UNKNOWN;
}

uint64_t rank_tag_of_path(const char *path)
{
	const char *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path;
	uint64_t rank = rank_of_name(name, strlen(name));
	if (rank != VALUE_UNKNOWN || !slash)
		return rank;
	const char *folder = slash;
	while (folder > path && folder[-1] != '/')
		folder--;
	/* A folder such as run_rank8 holds a whole job, so only one like rank8 counts. */
	if (strncasecmp(folder, "rank", 4) != 0 || !isdigit((uint8_t)slash[-1]))
		return VALUE_UNKNOWN;
	return rank_of_name(folder, (size_t)(slash - folder));
}
