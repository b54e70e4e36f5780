/* Writes the text of SQL statements. If memory runs out, that shows in the buffer's `failed`. */
#pragma once

#include "proto/util/buffer.h"

/* Appends as printf does. Text from a user or a server must go through sql_add_text instead. */
void sql_add(struct buffer *sql, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Appends a string's value as hexadecimal digits, so that none of its bytes can be taken for SQL.
 */
void sql_add_text(struct buffer *sql, const char *text);
