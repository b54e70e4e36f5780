/* libcurl's functions, without their prefix. They are there once libcurl_load has succeeded. */
#pragma once

#include <curl/curl.h>

/* clang-format off */
#define LIBCURL_FUNCTIONS(X) \
	X(easy_cleanup) X(easy_escape) X(easy_getinfo) X(easy_init) X(easy_perform) \
	X(easy_setopt) X(easy_strerror) X(free) X(global_init) X(url) X(url_cleanup) \
	X(url_get) X(url_set)
/* clang-format on */

struct libcurl {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name */
#define LIBCURL_MEMBER(name) __typeof__(curl_##name) *name;
	LIBCURL_FUNCTIONS(LIBCURL_MEMBER)
};

extern struct libcurl libcurl;

/*
 * Loads libcurl. Returns NULL, or the reason for a failure. Call it before other threads use
 * libcurl.
 */
const char *libcurl_load(void);
