/* Formats SQL, and encodes the texts in it. */
#include "daemon/fleet/client/sql.h"

void sql_add(struct buffer *sql, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	buffer_append_format(sql, format, arguments);
	va_end(arguments);
}

void sql_add_text(struct buffer *sql, const char *text)
{
	static const char digits[] = "0123456789abcdef";
	sql_add(sql, "unhex('");
	for (const unsigned char *c = (const unsigned char *)text; *c; c++)
		buffer_append(sql, (char[]){digits[*c >> 4], digits[*c & 15]}, 2);
	sql_add(sql, "')");
}
