/* Appends cells as lines of CSV. An unknown value is an empty field. */
#pragma once

#include "tools/kprofctl/output/cell.h"

void csv_append_header(struct buffer *out, const struct output_column *columns, size_t count);
void csv_append_row(struct buffer *out, const struct output_column *columns,
		    const struct cell *cells, size_t count);
