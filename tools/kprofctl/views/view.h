/* The fields that a command shows, in their order, and the output that they go to. */
#pragma once

#include "tools/kprofctl/output/output.h"
#include "tools/kprofctl/views/fields.h"

/* How a table treats a field. JSON and CSV have them all. */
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

#define VIEW_MAX_EXTRA_COLUMNS 1024

/* All zeros has no fields. It must not move once it is started. */
struct view {
	size_t count;
	enum field fields[FIELD_COUNT];
	size_t extra_count;
	struct output_column columns[FIELD_COUNT + VIEW_MAX_EXTRA_COLUMNS];
	struct output output;
};

/* A field that is there already keeps its place, and becomes as prominent as either use has it. */
void view_add(struct view *view, const struct view_field *fields, size_t count);
/* After all fields: a column that is known only at run time. Its cell comes from row->extra. */
void view_add_extra(struct view *view, struct output_column column);
/* Gives a field that the view has another heading. */
void view_set_heading(struct view *view, enum field field, const char *heading);
/* From here on use view->output, and release it, but give rows to view_row. */
void view_start(struct view *view, enum format format, FILE *stream);
void view_start_sized(struct view *view, enum format format, FILE *stream, size_t width);
int view_row(struct view *view, const struct row *row);
