/* What the dashboard answers to each HTTP request. */
#pragma once

#include <microhttpd.h>

#include "tools/kprofctl/web/access.h"
#include "tools/kprofctl/web/api.h"

struct site {
	struct access access;
	struct api api;
};

/* libmicrohttpd's handler, for a thread per connection. The context is a struct site. */
enum MHD_Result routes_handle(void *context, struct MHD_Connection *connection, const char *path,
			      const char *method, const char *version, const char *upload,
			      size_t *upload_bytes, void **state);
