/*
 * Declares libmicrohttpd's functions without their prefix. They may be called once httpd_load has
 * succeeded.
 */
#pragma once

#include <microhttpd.h>

/* clang-format off */
#define HTTPD_FUNCTIONS(X) \
	X(add_response_header) X(create_response_from_buffer) X(destroy_response) \
	X(get_connection_info) X(get_connection_values_n) X(lookup_connection_value) \
	X(queue_response) X(start_daemon) X(stop_daemon)
/* clang-format on */

struct httpd {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name */
#define HTTPD_MEMBER(name) __typeof__(MHD_##name) *name;
	HTTPD_FUNCTIONS(HTTPD_MEMBER)
};

extern struct httpd httpd;

/* Loads libmicrohttpd. Returns NULL, or the reason for a failure as lazy_load does. */
const char *httpd_load(void);
