/* Reads the HOST:PORT addresses that the daemon's metrics and the dashboard listen on. */
#pragma once

#include <netdb.h>
#include <stdbool.h>
#include <stdint.h>

struct address {
	/* This is a name or an IP address, without brackets. It is empty in ":9477". */
	char host[NI_MAXHOST];
	/* The host stood in brackets, as an IPv6 address must. */
	bool bracketed;
	uint16_t port;
};

/*
 * Splits "HOST:PORT" or "[HOST]:PORT". It resolves nothing: the caller decides which hosts it
 * accepts. Returns 0 or -EINVAL.
 */
int address_parse(const char *text, struct address *address);
