/* A view is the list of fields that a command shows, with the output that they go to. */
#pragma once

#include "tools/kprofctl/output/output.h"
#include "tools/kprofctl/views/fields.h"

/* Says whether a table shows a field. JSON and CSV always have it. */
enum table_presence {
	SHOWN,
	SHOWN_IF_VARIED,
	NOT_SHOWN,
};

struct view_field {
	enum field field;
	unsigned dispensable; /* as in struct output_column */
	enum table_presence presence;
};

/* The rows of --by user start with these. */
#define USER_FIELD_COUNT 2
extern const struct view_field user_fields[USER_FIELD_COUNT];

#define VIEW_MAX_EXTRA_COLUMNS 1024

/* A zeroed view has no fields. It must not be moved in memory once it is started. */
struct view {
	size_t count;
	enum field fields[FIELD_COUNT];
	size_t extra_count;
	struct output_column columns[FIELD_COUNT + VIEW_MAX_EXTRA_COLUMNS];
	struct output output;
};

/*
 * Appends fields. A field that the view already has keeps its place, and takes the settings of
 * whichever use is less dispensable. FIELD_JOB brings the other fields that row_set_job sets.
 */
void view_add(struct view *view, const struct view_field *fields, size_t count);

/* Appends a column whose cell comes from row->extra. All fields must be added before it. */
void view_add_extra(struct view *view, struct output_column column);

/* Changes the heading of a field, if the view has it. */
void view_set_heading(struct view *view, enum field field, const char *heading);

/* Starts view->output, which the caller then finishes and releases. Rows go through view_row. */
void view_start(struct view *view, enum format format, FILE *stream);

/* Starts view->output for a table of the given width, instead of the stream's. */
void view_start_sized(struct view *view, enum format format, FILE *stream, size_t width);

/* Writes the cells of the row that the view shows. Returns an exit status, and prints any error. */
int view_row(struct view *view, const struct row *row);
