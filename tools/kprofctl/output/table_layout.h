/* Decides which columns of a table fit, and how wide each is. */
#pragma once

#include "tools/kprofctl/output/cell.h"

#define TABLE_SPACING 2

struct column_layout {
	/* The width that would show all of it, or 0 if it has nothing to show. */
	size_t wanted;
	/* Every row has one value, which can be said under the table, so it is the first to go. */
	bool constant;
	/* The width that it gets, or 0 for none. */
	size_t width;
};

/*
 * Sets each width. Words are shortened to a readable length, then columns are left out, then words
 * are shortened further. Numbers are never cut, so a very narrow table can be wider than `room`.
 */
void table_layout_fit(const struct output_column *columns, struct column_layout *layouts,
		      size_t count, size_t room);
