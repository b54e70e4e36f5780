/* Loads libcurl on first use, so that a daemon with no fleet does not need it. */
#include "daemon/fleet/client/libcurl.h"

#include "proto/util/dynamic/loader.h"

#define SONAME "libcurl.so.4"
#define ROW(name) {"curl_" #name, (void *)&libcurl.name},

LAZY_LIBRARY_NOTE(SONAME);

struct libcurl libcurl;

const char *libcurl_load(void)
{
	static const struct lazy_function functions[] = {LIBCURL_FUNCTIONS(ROW){0}};
	static struct lazy_library library = {.soname = SONAME, .functions = functions};
	return lazy_load(&library);
}
