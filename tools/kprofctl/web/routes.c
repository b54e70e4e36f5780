/* Checks each HTTP request, and answers it with a file of the page, the API's JSON or an error. */
#include "tools/kprofctl/web/routes.h"

#include <string.h>

#include "proto/util/array.h"
#include "proto/util/dynamic/httpd.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/output/escape.h"
#include "tools/kprofctl/web/assets.h"

#define API_PATH "/api/"
#define TOKEN_PARAMETER "token"
#define BEARER "Bearer "

static const char *const headers[][2] = {
	{"Content-Security-Policy",
	 "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
	 "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
	 "require-trusted-types-for 'script'"},
	{"X-Content-Type-Options", "nosniff"},
	{"Cross-Origin-Resource-Policy", "same-origin"},
	{"Referrer-Policy", "no-referrer"},
	{"Cache-Control", "no-store"},
};

/* Sends the response and frees it. A NULL response closes the connection. */
static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status, const char *type,
			       struct MHD_Response *response)
{
	if (!response)
		return MHD_NO;
	bool whole = httpd.add_response_header(response, "Content-Type", type);
	for (size_t i = 0; i < ARRAY_LENGTH(headers); i++)
		whole &= httpd.add_response_header(response, headers[i][0], headers[i][1]);
	if (status == MHD_HTTP_UNAUTHORIZED)
		whole &= httpd.add_response_header(response, "WWW-Authenticate", "Bearer");
	if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
		whole &= httpd.add_response_header(response, "Allow", "GET, HEAD");
	enum MHD_Result result =
		whole ? httpd.queue_response(connection, status, response) : MHD_NO;
	httpd.destroy_response(response);
	return result;
}

/* Sends the buffer, and takes ownership of its memory. */
static enum MHD_Result send_body(struct MHD_Connection *connection, unsigned status,
				 const char *type, struct buffer *body)
{
	struct MHD_Response *response =
		body->failed ? NULL
			     : httpd.create_response_from_buffer(body->length, body->data,
								 MHD_RESPMEM_MUST_FREE);
	if (!response)
		buffer_release(body);
	return respond(connection, status, type, response);
}

static enum MHD_Result send_error(struct MHD_Connection *connection, unsigned status,
				  const char *message)
{
	struct buffer json = {0};
	text_append(&json, "{\"error\": ");
	escape_json(&json, message);
	text_append(&json, "}\n");
	return send_body(connection, status, API_JSON, &json);
}

static enum MHD_Result send_asset(struct MHD_Connection *connection, unsigned status,
				  const struct asset *asset)
{
	size_t bytes = (size_t)(asset->end - asset->start);
	return respond(connection, status, asset->type,
		       httpd.create_response_from_buffer(bytes, (void *)asset->start,
							 MHD_RESPMEM_PERSISTENT));
}

struct collecting {
	struct api_request request;
	const char *problem;
};

static enum MHD_Result collect(void *context, enum MHD_ValueKind kind, const char *name,
			       size_t name_bytes, const char *value, size_t value_bytes)
{
	(void)kind;
	struct collecting *collecting = context;
	struct api_request *request = &collecting->request;
	value = value ?: "";
	if (strlen(name) != name_bytes || strlen(value) != value_bytes)
		collecting->problem = "a parameter holds a NUL";
	else if (request->count == API_MAX_PARAMETERS)
		collecting->problem = "there are too many parameters";
	else if ((*name || *value) && strcmp(name, TOKEN_PARAMETER) != 0)
		request->parameters[request->count++] = (struct api_parameter){name, value};
	return collecting->problem ? MHD_NO : MHD_YES;
}

static enum MHD_Result send_answer(struct api *api, struct MHD_Connection *connection,
				   const char *command)
{
	const union MHD_ConnectionInfo *info =
		httpd.get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD);
	struct collecting collecting = {
		.request = {.command = command, .client_fd = info ? info->connect_fd : -1}};
	httpd.get_connection_values_n(connection, MHD_GET_ARGUMENT_KIND, collect, &collecting);
	if (collecting.problem)
		return send_error(connection, MHD_HTTP_BAD_REQUEST, collecting.problem);

	struct buffer out = {0};
	unsigned status = api_answer(api, &collecting.request, &out);
	if (status == MHD_HTTP_OK)
		return send_body(connection, status, api_content_type(command), &out);
	enum MHD_Result result = send_error(connection, status, text_finish(&out));
	buffer_release(&out);
	return result;
}

/* The token never comes from a cookie: browsers send those to every port of the same host. */
static bool has_token(const struct access *access, struct MHD_Connection *connection)
{
	const char *header =
		httpd.lookup_connection_value(connection, MHD_HEADER_KIND, "Authorization");
	if (header && strncasecmp(header, BEARER, strlen(BEARER)) == 0 &&
	    access_takes_token(access, header + strlen(BEARER)))
		return true;
	return access_takes_token(
		access,
		httpd.lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, TOKEN_PARAMETER));
}

static enum MHD_Result route(struct site *site, struct MHD_Connection *connection, const char *path)
{
	if (!access_takes_host(&site->access,
			       httpd.lookup_connection_value(connection, MHD_HEADER_KIND, "Host")))
		return send_error(connection, MHD_HTTP_FORBIDDEN,
				  "the dashboard does not answer under this name: use its address, "
				  "or start it with --allow-host NAME");

	/*
	 * The files hold no data. The page is sent even with no token, since it may have saved one.
	 */
	bool allowed = has_token(&site->access, connection);
	const struct asset *asset = assets_find(path);
	if (asset)
		return send_asset(connection,
				  allowed || strcmp(path, "/") != 0 ? MHD_HTTP_OK
								    : MHD_HTTP_UNAUTHORIZED,
				  asset);
	if (!allowed)
		return send_error(connection, MHD_HTTP_UNAUTHORIZED,
				  "the token is missing or wrong: "
				  "send it as 'Authorization: Bearer TOKEN'");
	if (strncmp(path, API_PATH, strlen(API_PATH)) == 0)
		return send_answer(&site->api, connection, path + strlen(API_PATH));
	return send_error(connection, MHD_HTTP_NOT_FOUND, "there is no such page");
}

enum MHD_Result routes_handle(void *context, struct MHD_Connection *connection, const char *path,
			      const char *method, const char *version, const char *upload,
			      size_t *upload_bytes, void **state)
{
	(void)version;
	(void)upload;
	if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
		return send_error(connection, MHD_HTTP_METHOD_NOT_ALLOWED,
				  "the dashboard only reads: use GET");
	/* An answer before the end of the request would close the connection. */
	if (!*state || *upload_bytes) {
		*state = context;
		*upload_bytes = 0;
		return MHD_YES;
	}
	return route(context, connection, path);
}
