/* Looks kinds up in their table, and checks at compile time that the table is complete. */
#include "proto/model/kinds.h"

#include <errno.h>
#include <string.h>

#define CHECK_ROW(id, name, plural, heading, category, family, busy, listing, origin)        \
	_Static_assert((family) < FAMILY_COUNT, "FAMILY_COUNT must follow the last family"); \
	_Static_assert(((busy) != KIND_NOT_BUSY) == ((family) == FAMILY_GPU),                \
		       "busy time reads the blocks of FAMILY_GPU, and all that they hold");  \
	_Static_assert(((origin) == KIND_TRACED) == ((family) < FAMILY_TRACED_COUNT),        \
		       "derived kinds need families of their own");                          \
	_Static_assert((origin) == KIND_TRACED || (listing) == KIND_IF_ASKED,                \
		       "a derived kind is only in the answers that ask for it");
RECORD_KINDS(CHECK_ROW)

bool kind_is_known(uint64_t number)
{
	if (number >= KIND_COUNT)
		return false;
	/* If the compiler finds a case missing here, a kind of ingest.proto lacks its row. */
	switch ((Kprof__Kind)number) {
#define KIND_CASE(id, ...) case KPROF__KIND__KIND_##id:
		RECORD_KINDS(KIND_CASE)
		return true;
	case _KPROF__KIND_IS_INT_SIZE:
		break;
	}
	return false;
}

const char *kind_name(Kprof__Kind kind)
{
	return kind_definitions[kind].name;
}

int kind_parse(const char *name)
{
	for (int kind = 0; kind < KIND_COUNT; kind++)
		if (strcmp(name, kind_name(kind)) == 0)
			return kind;
	return -EINVAL;
}

struct choices kinds_list(unsigned kinds, unsigned defaults)
{
	const char *names[KIND_COUNT];
	for (int kind = 0; kind < KIND_COUNT; kind++)
		names[kind] = kind_name(kind);
	return choices_list(names, kinds, defaults);
}
