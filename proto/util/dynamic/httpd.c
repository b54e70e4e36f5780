/* Loads libmicrohttpd when a server is first needed. */
#include "proto/util/dynamic/httpd.h"

#include "proto/util/dynamic/loader.h"

#define SONAME "libmicrohttpd.so.12"
#define ROW(name) {"MHD_" #name, (void *)&httpd.name},

LAZY_LIBRARY_NOTE(SONAME);

struct httpd httpd;

const char *httpd_load(void)
{
	static const struct lazy_function functions[] = {HTTPD_FUNCTIONS(ROW){0}};
	static struct lazy_library library = {.soname = SONAME, .functions = functions};
	return lazy_load(&library);
}
