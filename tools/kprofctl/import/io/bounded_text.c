/* Repairs invalid UTF-8 in a name, and cuts it between two characters. */
#include "tools/kprofctl/import/io/bounded_text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/text.h"

int bounded_text_set(char text[LIMIT_TEXT_BYTES + 1], const char *bytes, size_t length)
{
	char *valid = text_from_bytes(bytes, length);
	if (!valid)
		return -ENOMEM;
	size_t kept = strnlen(valid, LIMIT_TEXT_BYTES);
	while ((valid[kept] & 0xc0) == 0x80)
		kept--;
	memcpy(text, valid, kept);
	text[kept] = 0;
	free(valid);
	return 0;
}
