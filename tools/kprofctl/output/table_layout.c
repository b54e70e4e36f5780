/* Fits the columns of a table to the width of the terminal. */
#include "tools/kprofctl/output/table_layout.h"

#include <sys/param.h>

/* Text is cut to these widths before a column is left out. Required columns keep more. */
#define READABLE_REQUIRED_WIDTH 32
#define READABLE_WIDTH 16
#define SMALLEST_WIDTH 10
/* A column's readable_width is for a terminal this wide, and grows with a wider one. */
#define USUAL_ROOM 80

struct fitting {
	const struct output_column *columns;
	struct column_layout *layouts;
	size_t count;
	size_t room;
};

static size_t total_width(const struct fitting *fitting)
{
	size_t total = 0;
	for (size_t i = 0; i < fitting->count; i++)
		if (fitting->layouts[i].width)
			total += fitting->layouts[i].width + (total ? TABLE_SPACING : 0);
	return total;
}

static size_t readable_width(const struct fitting *fitting, size_t i)
{
	const struct output_column *column = &fitting->columns[i];
	size_t wanted = fitting->layouts[i].wanted;
	if (!cell_is_textual(column->type))
		return wanted;
	if (column->readable_width)
		return MIN(wanted,
			   column->readable_width * MAX(fitting->room, USUAL_ROOM) / USUAL_ROOM);
	size_t required = MAX(READABLE_REQUIRED_WIDTH, fitting->room * 3 / 10);
	return MIN(wanted, column->dispensable ? READABLE_WIDTH : required);
}

static bool leave_one_out(const struct fitting *fitting, bool only_constant)
{
	unsigned highest = 0;
	size_t chosen = 0;
	for (size_t i = 0; i < fitting->count; i++) {
		if (only_constant && !fitting->layouts[i].constant)
			continue;
		if (fitting->layouts[i].width && fitting->columns[i].dispensable >= highest) {
			highest = fitting->columns[i].dispensable;
			chosen = i;
		}
	}
	if (highest > 0)
		fitting->layouts[chosen].width = 0;
	return highest > 0;
}

static bool narrow_widest(const struct fitting *fitting)
{
	struct column_layout *widest = NULL;
	for (size_t i = 0; i < fitting->count; i++)
		if (cell_is_textual(fitting->columns[i].type) &&
		    fitting->layouts[i].width > (widest ? widest->width : SMALLEST_WIDTH))
			widest = &fitting->layouts[i];
	if (widest)
		widest->width--;
	return widest != NULL;
}

static void share_spare_room(const struct fitting *fitting)
{
	size_t total = total_width(fitting);
	for (bool grew = true; grew;) {
		grew = false;
		for (size_t i = 0; i < fitting->count && total < fitting->room; i++) {
			struct column_layout *layout = &fitting->layouts[i];
			if (layout->width && layout->width < layout->wanted) {
				layout->width++;
				total++;
				grew = true;
			}
		}
	}
}

void table_layout_fit(const struct output_column *columns, struct column_layout *layouts,
		      size_t count, size_t room)
{
	const struct fitting fitting = {columns, layouts, count, room};
	for (size_t i = 0; i < count; i++)
		layouts[i].width = room ? readable_width(&fitting, i) : layouts[i].wanted;
	if (!room)
		return;
	while (total_width(&fitting) > room)
		if (!leave_one_out(&fitting, true) && !leave_one_out(&fitting, false) &&
		    !narrow_widest(&fitting))
			break;
	share_spare_room(&fitting);
}
