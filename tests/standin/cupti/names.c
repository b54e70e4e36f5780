/* Keeps one copy of each kernel name that a record points to. */
#include "tests/standin/cupti/names.h"

#include "tests/standin/calls.h"

#include <search.h>
#include <string.h>

/* Not from malloc, so that freeing a name crashes. Pages that no name reaches cost nothing. */
static char arena[64 << 20];
static size_t arena_used;
static void *tree;

static int compare_names(const void *a, const void *b)
{
	return strcmp(a, b);
}

const char *names_share(const char *name)
{
	if (!name)
		return NULL;
	const char **known = tfind(name, &tree, compare_names);
	if (known)
		return *known;

	size_t bytes = strlen(name) + 1;
	char *copy = arena + arena_used;
	if (bytes > sizeof(arena) - arena_used ||
	    !tsearch(memcpy(copy, name, bytes), &tree, compare_names))
		calls_misuse("the script has too many kernel names");
	arena_used += bytes;
	return copy;
}

static void keep(void *name)
{
	(void)name;
}

void names_unload(void)
{
	tdestroy(tree, keep);
	tree = NULL;
	for (size_t i = 0; i < arena_used; i++)
		arena[i] = arena[i] ? '?' : '\0';
	arena_used = 0;
}
