/* Splits a network address into its host and its port. */
#include "proto/util/address.h"

#include <errno.h>
#include <string.h>

#include "proto/util/text.h"

int address_parse(const char *text, struct address *address)
{
	const char *colon = strrchr(text, ':');
	uint64_t port;
	if (!colon || text_parse_unsigned(colon + 1, UINT16_MAX, &port) < 0)
		return -EINVAL;
	*address = (struct address){.port = (uint16_t)port};

	size_t length = (size_t)(colon - text);
	if (length >= 2 && text[0] == '[' && text[length - 1] == ']') {
		address->bracketed = true;
		text++;
		length -= 2;
	} else if (memchr(text, ':', length)) {
		/* In "::1:80", the last group may be a port or a part of the address. */
		return -EINVAL;
	}
	if (length >= sizeof(address->host))
		return -EINVAL;
	memcpy(address->host, text, length);
	return 0;
}
