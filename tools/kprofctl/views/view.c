/* Keeps a view's list of columns, and passes each row's cells to the output. */
#include "tools/kprofctl/views/view.h"

#include <assert.h>

#include "proto/util/array.h"

const struct view_field user_fields[USER_FIELD_COUNT] = {{FIELD_USER, 0, SHOWN},
							 {FIELD_UID, 0, NOT_SHOWN}};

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
	else if (view->columns[place].dispensable <= added.dispensable &&
		 !(added.field == FIELD_NAMESPACE && added.presence == SHOWN))
		return;
	view->columns[place] = column;
}

/* A table has these only where they tell rows apart, and gives up the array's first. */
static void add_rest_of_job(struct view *view, struct view_field job)
{
	enum table_presence presence = job.presence == NOT_SHOWN ? NOT_SHOWN : SHOWN_IF_VARIED;
	add_field(view, (struct view_field){FIELD_NAMESPACE, job.dispensable, presence});
	add_field(view, (struct view_field){FIELD_ARRAY_JOB, job.dispensable + 3, presence});
	add_field(view, (struct view_field){FIELD_ARRAY_TASK, job.dispensable + 2, presence});
}

void view_add(struct view *view, const struct view_field *fields, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		add_field(view, fields[i]);
		if (fields[i].field == FIELD_JOB)
			add_rest_of_job(view, fields[i]);
	}
}

void view_add_extra(struct view *view, struct output_column column)
{
	assert(view->extra_count < VIEW_MAX_EXTRA_COLUMNS);
	view->columns[view->count + view->extra_count++] = column;
}

void view_set_heading(struct view *view, enum field field, const char *heading)
{
	for (size_t i = 0; i < view->count; i++)
		if (view->fields[i] == field)
			view->columns[i].heading = heading;
}

void view_start(struct view *view, enum format format, FILE *stream)
{
	view_start_sized(view, format, stream, output_width(stream));
}

void view_start_sized(struct view *view, enum format format, FILE *stream, size_t width)
{
	output_start_sized(&view->output, format, stream, width, view->columns,
			   view->count + view->extra_count);
}

int view_row(struct view *view, const struct row *row)
{
	struct cell cells[ARRAY_LENGTH(view->columns)];
	for (size_t i = 0; i < view->count; i++)
		cells[i] = row->cells[view->fields[i]];
	for (size_t i = 0; i < view->extra_count; i++)
		cells[view->count + i] = row->extra[i];
	return output_row(&view->output, cells);
}
