/* Normalises kernel names, so that different demanglers and compiler runs agree. */
#include "tools/kprofctl/analysis/diff/name_forms.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/array.h"
#include "proto/util/text_buffer.h"

#define DIGITS "0123456789"
#define MOST_SUFFIX_DIGITS 18
#define LETTERS "abcdefghijklmnopqrstuvwxyz"
#define SHORTEST_HASH 8
/* No real word is this long and has digits among its letters. */
#define SHORTEST_LONG_HASH 24

/* Nsight names the return type of an inner template, and puts const first. */
static const struct {
	const char *word;
	const char *neutral;
} words[] = {{"void", ""}, {"const", ""}, {"true", "1"}, {"false", "0"}};

static bool take(const char **text, const char *start)
{
	bool found = strncmp(*text, start, strlen(start)) == 0;
	*text += found ? strlen(start) : 0;
	return found;
}

static size_t word_bytes(const char *text)
{
	size_t length = 0;
	while (isalnum((unsigned char)text[length]) || text[length] == '_')
		length++;
	return length;
}

static void append_word(struct buffer *out, const char *word, size_t length)
{
	for (size_t i = 0; i < ARRAY_LENGTH(words); i++) {
		if (strlen(words[i].word) == length && strncmp(word, words[i].word, length) == 0) {
			text_append(out, words[i].neutral);
			return;
		}
	}
	/* 2ul is Nsight's (unsigned long)2. */
	size_t digits = strspn(word, DIGITS);
	bool typed_number = digits > 0 && digits + strspn(word + digits, "ul") == length;
	buffer_append(out, word, typed_number ? digits : length);
}

static const char *skip_parentheses(const char *text)
{
	size_t depth = 0;
	do {
		depth += *text == '(';
		depth -= *text == ')';
	} while (*++text && depth > 0);
	return text;
}

/*
 * What stands in parentheses within or after template arguments goes, since Nsight has casts there,
 * and T1 for a parameter's type. A plain function keeps its parameters, which tell overloads apart.
 */
void name_forms_neutral(struct buffer *out, const char *name)
{
	bool templated = false;
	bool in_parameters = false;
	while (*name) {
		size_t length = word_bytes(name);
		if (length) {
			append_word(out, name, length);
			name += length;
		} else if (take(&name, "(anonymous namespace)") || take(&name, "<unnamed>") ||
			   take(&name, " ")) {
			continue;
		} else if (take(&name, "(instance ")) {
			length = strspn(name, DIGITS);
			text_append(out, "#");
			buffer_append(out, name, length);
			name += length;
			take(&name, ")");
		} else if (*name == '(' && (templated || in_parameters)) {
			name = skip_parentheses(name);
		} else {
			in_parameters |= *name == '(';
			templated |= *name == '<' && !in_parameters;
			if (*name == '[')
				text_append(out, "{");
			else if (*name == ']')
				text_append(out, "}");
			else
				buffer_append(out, name, 1);
			name++;
		}
	}
}

static bool consists_of(const char *word, size_t length, const char *characters)
{
	return strspn(word, characters) >= length;
}

/* The word is followed by a character that is no letter or digit. */
static bool is_hash(const char *name, const char *word, size_t length)
{
	size_t digits = 0, numbers = 0;
	for (size_t i = 0; i < length; i++) {
		bool is_digit = isdigit((unsigned char)word[i]);
		digits += is_digit;
		numbers += is_digit && !isdigit((unsigned char)word[i + 1]);
	}
	if (length < SHORTEST_HASH || digits == 0 ||
	    (digits == length && length <= MOST_SUFFIX_DIGITS))
		return false;
	bool is_hex = consists_of(word, length, DIGITS "abcdef") ||
		      consists_of(word, length, DIGITS "ABCDEF");
	/* These look alike: types such as bf16bf16, and old Triton's signatures such as 0d1d2d3de.
	 */
	if (is_hex)
		return !consists_of(word, length, "bf123468") && strncmp(word, "0d1d", 4) != 0;
	if (length >= SHORTEST_LONG_HASH)
		return consists_of(word, length, LETTERS "234567") ||
		       (numbers >= 3 && !consists_of(word, length, LETTERS DIGITS));
	/* Inductor also cuts its base-32 hashes short. */
	return numbers >= 2 && strncmp(name, "triton_", strlen("triton_")) == 0 &&
	       consists_of(word, length, LETTERS "234567");
}

static char *start_of_word(const char *name, char *end)
{
	while (end > name && isalnum((unsigned char)end[-1]))
		end--;
	return end;
}

bool name_forms_drop_hash(struct buffer *neutral)
{
	text_finish(neutral);
	if (neutral->failed)
		return false;
	char *name = (char *)neutral->data;
	char *end = name + strcspn(name, "(<");
	char *word = start_of_word(name, end);
	/* A kernel's number may follow its hash. */
	if (word > name && consists_of(word, (size_t)(end - word), DIGITS) &&
	    end - word <= MOST_SUFFIX_DIGITS) {
		end = word - 1;
		word = start_of_word(name, end);
	}
	if (word - name < 2 || !strchr("_.-", word[-1]) ||
	    !is_hash(name, word, (size_t)(end - word)))
		return false;
	memmove(word - 1, end, strlen(end) + 1);
	neutral->length = strlen(name);
	return true;
}

uint64_t name_forms_family(struct buffer *out, const char *neutral)
{
	const char *end = neutral + strcspn(neutral, "(<");
	const char *digits = end;
	while (digits > neutral && isdigit((unsigned char)digits[-1]))
		digits--;
	if (digits == end || end - digits > MOST_SUFFIX_DIGITS || digits - neutral < 2 ||
	    !strchr("_.", digits[-1])) {
		text_append(out, neutral);
		return 0;
	}
	buffer_append(out, neutral, (size_t)(digits - 1 - neutral));
	text_append(out, end);
	return strtoull(digits, NULL, 10) + 1;
}
