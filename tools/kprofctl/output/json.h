/* Appends cells as JSON. */
#pragma once

#include "tools/kprofctl/output/cell.h"

/* Appends one object on one line, with a member for each column that has a key. */
void json_append_object(struct buffer *out, const struct output_column *columns,
			const struct cell *cells, size_t count);
