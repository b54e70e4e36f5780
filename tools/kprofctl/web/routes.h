/* Answers the dashboard's HTTP requests. */
#pragma once

#include <microhttpd.h>

#include "tools/kprofctl/web/access.h"
#include "tools/kprofctl/web/api.h"

struct site {
	struct access access;
	struct api api;
};

/* Handles a request for libmicrohttpd, on the connection's thread. `context` is a struct site. */
enum MHD_Result routes_handle(void *context, struct MHD_Connection *connection, const char *path,
			      const char *method, const char *version, const char *upload,
			      size_t *upload_bytes, void **state);
