/* Decides which columns of a table fit, and how wide each is. */
#pragma once

#include "tools/kprofctl/output/cell.h"

#define TABLE_SPACING 2

struct column_layout {
	/* This width would show all of the column. It is 0 if there is nothing to show. */
	size_t wanted;
	/* All rows have one value, which a remark can give, so the column is left out first. */
	bool constant;
	/* This is the result. It is 0 if the column is left out. */
	size_t width;
};

/*
 * Sets each width. Text is first shortened to a readable length, then columns are left out, and
 * then text is shortened further. Numbers are never cut, so the table can be wider than a very
 * small `room`. A `room` of 0 is no limit.
 */
void table_layout_fit(const struct output_column *columns, struct column_layout *layouts,
		      size_t count, size_t room);
