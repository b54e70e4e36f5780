#include "proto/util/dynamic/httpd.h"

#include "proto/util/dynamic/loader.h"

#define SONAME "libmicrohttpd.so.12"
#define ROW(name) {"MHD_" #name, (void *)&httpd.name},

LATE_NOTE(SONAME);

struct httpd httpd;

const char *httpd_load(void)
{
	static const struct late_function functions[] = {HTTPD_FUNCTIONS(ROW){0}};
	static struct late_library library = {.soname = SONAME, .functions = functions};
	return late_load(&library);
}
