/* Makes arrays of the table of columns, and checks the table at compile time. */
#include "proto/model/columns.h"

#define TAG_BIT(id, tag, ...) COLUMN_BIT(tag) |
_Static_assert(COLUMN_COUNT < 32, "a set of columns is an unsigned number");
_Static_assert((RECORD_COLUMNS(TAG_BIT) 0) == COLUMN_BIT(COLUMN_COUNT) - 1,
	       "the tags run from 0, and none is used twice");

#define CHECK_ROW(id, tag, ...)                                        \
	_Static_assert(                                                \
		(tag) <= COLUMN_SELF || (tag) == COLUMN_POSITION_##id, \
		"an older decoder expects the columns that it lacks to come last, by their tags");
RECORD_COLUMNS(CHECK_ROW)

#define DEFINITION(id, tag, name, role, kinds, guess, unit, heading, trace_key) \
	[tag] = {#name, false COLUMN_IF_OPTIONAL(role, || true), kinds, guess, unit},
const struct record_column record_columns[COLUMN_COUNT] = {RECORD_COLUMNS(DEFINITION)};

#define TAG(id, ...) COLUMN_##id,
const enum column column_order[COLUMN_COUNT] = {RECORD_COLUMNS(TAG)};
