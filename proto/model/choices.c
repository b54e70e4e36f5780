/* Words a list of choices for help and messages. */
#include "proto/model/choices.h"

#include <assert.h>
#include <stdio.h>

struct choices choices_list(const char *const *names, unsigned listed, unsigned defaults)
{
	struct choices choices = {""};
	const char *separator = "";
	size_t length = 0;
	while (listed && length < sizeof(choices.text)) {
		int index = __builtin_ctz(listed);
		listed &= listed - 1;
		length += (size_t)snprintf(choices.text + length, sizeof(choices.text) - length,
					   "%s%s%s", separator, names[index],
					   defaults & 1U << index ? " (the default)" : "");
		separator = __builtin_popcount(listed) == 1 ? " or " : ", ";
	}
	assert(length < sizeof(choices.text));
	return choices;
}
