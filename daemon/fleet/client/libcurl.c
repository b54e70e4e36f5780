#include "daemon/fleet/client/libcurl.h"

#include "proto/util/dynamic/loader.h"

#define SONAME "libcurl.so.4"
#define ROW(name) {"curl_" #name, (void *)&libcurl.name},

LATE_NOTE(SONAME);

struct libcurl libcurl;

const char *libcurl_load(void)
{
	static const struct late_function functions[] = {LIBCURL_FUNCTIONS(ROW){0}};
	static struct late_library library = {.soname = SONAME, .functions = functions};
	return late_load(&library);
}
