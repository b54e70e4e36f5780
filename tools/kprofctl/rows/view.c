#include "tools/kprofctl/rows/view.h"

static void add_field(struct view *view, struct view_field added)
{
	struct output_column column = field_columns[added.field];
	column.dispensable = added.dispensable;
	column.only_if_varied = added.presence == SHOWN_IF_VARIED;
	if (added.presence == NOT_SHOWN)
		column.heading = NULL;

	size_t place = 0;
	while (place < view->count && view->fields[place] != added.field)
		place++;
	if (place == view->count)
		view->fields[view->count++] = added.field;
	else if (view->columns[place].dispensable <= added.dispensable)
		return;
	view->columns[place] = column;
}

void view_add(struct view *view, const struct view_field *fields, size_t count)
{
	for (size_t i = 0; i < count; i++)
		add_field(view, fields[i]);
}

void view_start(struct view *view, enum format format, FILE *stream)
{
	output_start(&view->output, format, stream, view->columns, view->count);
}

int view_row(struct view *view, const struct row *row)
{
	struct cell cells[FIELD_COUNT];
	for (size_t i = 0; i < view->count; i++)
		cells[i] = row->cells[view->fields[i]];
	return output_row(&view->output, cells);
}
