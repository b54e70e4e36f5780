/* Words a list of choices for help and messages, as in "a (the default), b or c". */
#pragma once

struct choices {
	char text[256];
};

/* Lists each of the names whose bit is set in `listed`, and marks those that are in `defaults`. */
struct choices choices_list(const char *const *names, unsigned listed, unsigned defaults);
