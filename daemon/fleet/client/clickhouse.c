/* Posts statements to ClickHouse through libcurl, and chooses among its servers. */
#include "daemon/fleet/client/clickhouse.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "daemon/fleet/client/features.h"
#include "daemon/fleet/client/libcurl.h"
#include "daemon/fleet/client/refusal.h"
#include "daemon/fleet/client/shared_replies.h"

#define CONNECT_TIMEOUT_S 10L
#define REQUEST_TIMEOUT_S 300L
/* For the first request, if there are other servers to turn to. */
#define FAILOVER_TIMEOUT_S 15L
#define MAX_REPLY_BYTES ((size_t)1 << 30)
/* With libcurl's 16 KiB, a large reply would take hundreds of system calls. */
#define RECEIVE_BYTES (256L << 10)
#define CREDENTIALS_BYTES 1024
#define HTTP_OK 200

/* Without this, an error that comes after the first rows would pass for more rows. */
#define FOR_READING "wait_end_of_query=1&buffer_size=16777216"
/*
 * Without the first, an insert succeeds while its shard is down. Without the second, a replicated
 * table ignores rows that it has seen before, even if it has lost them.
 */
#define FOR_WRITING "wait_end_of_query=1&insert_distributed_sync=1&insert_deduplicate=0"
/* The server joins the rows of many nodes into one part, and confirms them once it is written. */
#define FOR_WRITING_TOGETHER FOR_WRITING "&async_insert=1&wait_for_async_insert=1"

/* The items point into the text. */
struct url_list {
	char text[CLICKHOUSE_URL_BYTES];
	const char *items[CLICKHOUSE_MAX_URLS];
	size_t count;
};

struct clickhouse {
	const struct clickhouse_settings *settings;
	bool (*abandoned)(void *context);
	void *context;
	struct failure *failure;
	struct url_list urls;
	size_t current;
	/* No other URL than the current one may be tried. */
	bool is_fixed;
	/* The current server has failed in a way that another might not. */
	bool has_failed;
	struct features features;
	uint32_t uid;
	uint64_t command_id;
	CURL *curl;
	struct buffer reply;
	char error[CURL_ERROR_SIZE];
};

static bool has_part(CURLU *url, CURLUPart part)
{
	char *text = NULL;
	bool found = libcurl.url_get(url, part, &text, 0) == CURLUE_OK;
	libcurl.free(text);
	return found;
}

/* Returns false if the text is too long, or has too many items. */
static bool split_urls(const char *text, struct url_list *urls)
{
	bool fits = snprintf(urls->text, sizeof(urls->text), "%s", text) < CLICKHOUSE_URL_BYTES;
	char *rest = urls->text;
	for (urls->count = 0; rest && urls->count < CLICKHOUSE_MAX_URLS;) {
		char *item = strsep(&rest, ",");
		item += strspn(item, " ");
		for (size_t length = strlen(item); length && item[length - 1] == ' ';)
			item[--length] = '\0';
		urls->items[urls->count++] = item;
	}
	return fits && !rest;
}

static const char *check_one_url(const char *url)
{
	const char *expected = NULL;
	CURLU *parsed = libcurl.url();
	if (!parsed || (strncmp(url, "http://", 7) != 0 && strncmp(url, "https://", 8) != 0) ||
	    libcurl.url_set(parsed, CURLUPART_URL, url, 0) != CURLUE_OK)
		expected = "a URL such as https://clickhouse.example:8443, or several with commas";
	else if (has_part(parsed, CURLUPART_USER) || strpbrk(url, "?#"))
		expected = "a URL with no user, password or parameters (credentials go in a file)";
	libcurl.url_cleanup(parsed);
	return expected;
}

const char *clickhouse_check_url(const char *url)
{
	if (libcurl_load())
		return NULL;
	struct url_list urls;
	const char *expected = split_urls(url, &urls) ? NULL : "at most 64 URLs, in 4,095 bytes";
	for (size_t i = 0; !expected && i < urls.count; i++)
		expected = check_one_url(urls.items[i]);
	return expected;
}

int clickhouse_set_up(struct failure *failure)
{
	const char *problem = libcurl_load();
	if (problem)
		return failure_set(failure, -ELIBACC, "the fleet needs libcurl 7.62 or later: %s",
				   problem);
	return failure_from_code(
		failure, libcurl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ? 0 : -ENOMEM);
}

static size_t on_reply(char *data, size_t size, size_t count, void *context)
{
	struct buffer *reply = context;
	if (reply->length > MAX_REPLY_BYTES)
		return 0;
	buffer_append(reply, data, size * count);
	return reply->failed ? 0 : size * count;
}

static int on_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
		       curl_off_t sent)
{
	(void)to_get, (void)got, (void)to_send, (void)sent;
	const struct clickhouse *server = context;
	return server->abandoned(server->context);
}

struct clickhouse *clickhouse_new(const struct clickhouse_settings *settings,
				  bool (*abandoned)(void *context), void *context,
				  struct failure *failure)
{
	struct clickhouse *server = malloc(sizeof(*server));
	CURL *curl = server ? libcurl.easy_init() : NULL;
	if (!curl) {
		free(server);
		return NULL;
	}
	*server = (struct clickhouse){.settings = settings,
				      .abandoned = abandoned,
				      .context = context,
				      .failure = failure,
				      .curl = curl};
	split_urls(settings->url, &server->urls);
	libcurl.easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	libcurl.easy_setopt(curl, CURLOPT_USERAGENT, "kprofd/" KPROF_VERSION_TEXT);
	libcurl.easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
	libcurl.easy_setopt(curl, CURLOPT_TIMEOUT, REQUEST_TIMEOUT_S);
	libcurl.easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
	libcurl.easy_setopt(curl, CURLOPT_BUFFERSIZE, RECEIVE_BYTES);
	libcurl.easy_setopt(curl, CURLOPT_ERRORBUFFER, server->error);
	libcurl.easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_reply);
	libcurl.easy_setopt(curl, CURLOPT_WRITEDATA, &server->reply);
	libcurl.easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
	libcurl.easy_setopt(curl, CURLOPT_XFERINFODATA, server);
	libcurl.easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
	if (*settings->ca &&
	    (libcurl.easy_setopt(curl, CURLOPT_CAINFO, settings->ca) != CURLE_OK ||
	     libcurl.easy_setopt(curl, CURLOPT_CAPATH, NULL) == CURLE_OUT_OF_MEMORY)) {
		clickhouse_free(server);
		return NULL;
	}
	return server;
}

void clickhouse_free(struct clickhouse *server)
{
	if (!server)
		return;
	libcurl.easy_cleanup(server->curl);
	features_release(&server->features);
	buffer_release(&server->reply);
	free(server);
}

void clickhouse_share(struct clickhouse *server, uint32_t uid, uint64_t command_id)
{
	server->uid = uid;
	server->command_id = command_id;
}

size_t clickhouse_url_count(const struct clickhouse *server)
{
	return server->urls.count;
}

const char *clickhouse_url(const struct clickhouse *server)
{
	return server->urls.items[server->current];
}

static void turn_to(struct clickhouse *server, size_t index)
{
	server->current = index % server->urls.count;
	server->has_failed = false;
}

void clickhouse_use_only(struct clickhouse *server, size_t index)
{
	turn_to(server, index);
	server->is_fixed = true;
}

bool clickhouse_has(const struct clickhouse *server, const char *name, const char *part)
{
	return features_have(&server->features, name, part);
}

size_t clickhouse_reply_bytes(const struct clickhouse *server)
{
	return server->reply.length;
}

struct buffer clickhouse_take_reply(struct clickhouse *server)
{
	struct buffer reply = server->reply;
	server->reply = (struct buffer){0};
	return reply;
}

static int read_credentials(struct clickhouse *server)
{
	const char *path = server->settings->credentials;
	if (!*path)
		return 0;
	FILE *file = fopen(path, "re");
	if (!file)
		return failure_set(server->failure, -EACCES,
				   "cannot read ClickHouse's credentials in %s: %m", path);
	char line[CREDENTIALS_BYTES];
	char *colon = fgets(line, sizeof(line), file) ? strchr(line, ':') : NULL;
	fclose(file);
	if (!colon || strlen(line) == sizeof(line) - 1)
		return failure_set(server->failure, -EACCES,
				   "%s must hold one line of the form USER:PASSWORD", path);
	colon[strcspn(colon, "\r\n")] = '\0';
	*colon = '\0';
	bool taken = libcurl.easy_setopt(server->curl, CURLOPT_USERNAME, line) == CURLE_OK &&
		     libcurl.easy_setopt(server->curl, CURLOPT_PASSWORD, colon + 1) == CURLE_OK;
	explicit_bzero(line, sizeof(line));
	return taken ? 0 : -ENOMEM;
}

static int perform(struct clickhouse *server)
{
	*server->error = '\0';
	buffer_clear(&server->reply);
	CURLcode code = server->abandoned(server->context) ? CURLE_ABORTED_BY_CALLBACK
							   : libcurl.easy_perform(server->curl);
	const char *url = clickhouse_url(server);
	if (code == CURLE_ABORTED_BY_CALLBACK)
		return failure_set(server->failure, -ECANCELED,
				   "gave up waiting for ClickHouse at %s", url);
	if (code == CURLE_WRITE_ERROR)
		return failure_set(server->failure, -E2BIG,
				   "the fleet's answer is too large for the daemon's memory: "
				   "narrow it with --since, --job or --kernel");
	if (code != CURLE_OK)
		return failure_set(server->failure, -EHOSTUNREACH,
				   "cannot reach ClickHouse at %s: %s", url,
				   *server->error ? server->error : libcurl.easy_strerror(code));
	long status = 0;
	libcurl.easy_getinfo(server->curl, CURLINFO_RESPONSE_CODE, &status);
	return status == HTTP_OK ? 0
				 : refusal_describe(url, status, &server->reply, server->failure);
}

/* A body that follows a statement in the URL is compressed rows. Any other is the statement. */
static int post(struct clickhouse *server, const char *parameters, const char *statement,
		struct buffer *body)
{
	CURL *curl = server->curl;
	char *escaped = statement ? libcurl.easy_escape(curl, statement, 0) : NULL;
	struct buffer url = {0};
	sql_add(&url, "%s?%s%s%s", clickhouse_url(server), parameters, escaped ? "&query=" : "",
		escaped ? escaped : "");
	buffer_append(&url, "", 1);
	struct curl_slist encoding = {"Content-Encoding: deflate", NULL};
	struct curl_slist type = {"Content-Type: application/octet-stream",
				  statement ? &encoding : NULL};
	struct curl_slist headers = {"Expect:", &type};
	libcurl.easy_setopt(curl, CURLOPT_HTTPHEADER, &headers);
	libcurl.easy_setopt(curl, CURLOPT_POSTFIELDS, body->data);
	libcurl.easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body->length);

	bool prepared = !body->failed && !url.failed && (!statement || escaped) &&
			libcurl.easy_setopt(curl, CURLOPT_URL, (char *)url.data) == CURLE_OK;
	int rc = prepared ? read_credentials(server) : -ENOMEM;
	if (rc == 0)
		rc = perform(server);
	server->has_failed |=
		rc == -EHOSTUNREACH || rc == -EHOSTDOWN || rc == -EREMOTEIO || rc == -EBUSY;
	libcurl.easy_setopt(curl, CURLOPT_HTTPHEADER, NULL);
	libcurl.free(escaped);
	buffer_release(&url);
	buffer_release(body);
	return failure_from_code(server->failure, rc);
}

static int post_or_share(struct clickhouse *server, struct select *select, uint64_t *age_ns)
{
	struct buffer *sql = &select->sql;
	struct buffer key = {0};
	sql_add(&key, "%u %lu %s ", server->uid, server->command_id, clickhouse_url(server));
	if (select->topic)
		sql_add(&key, "%lu", select->topic);
	else
		buffer_append(&key, sql->data, sql->length);
	struct shared_reply *claim = NULL;
	buffer_clear(&server->reply);
	bool found =
		!key.failed && !sql->failed &&
		shared_replies_get((struct cursor){key.data, key.length, false}, server->abandoned,
				   server->context, &server->reply, age_ns, &claim);
	buffer_release(&key);
	if (found) {
		buffer_release(sql);
		return failure_from_code(server->failure, server->reply.failed ? -ENOMEM : 0);
	}
	int rc = post(server, FOR_READING, NULL, sql);
	shared_replies_put(claim, rc == 0 ? &server->reply : NULL);
	return rc;
}

int clickhouse_select(struct clickhouse *server, struct select *select, struct result *result)
{
	sql_add(&select->sql, " FORMAT RowBinary");
	uint64_t age_ns = 0;
	int rc = select->may_share && server->command_id
			 ? post_or_share(server, select, &age_ns)
			 : post(server, FOR_READING, NULL, &select->sql);
	*result = (struct result){
		.columns = select->columns,
		.rest = {server->reply.data, rc == 0 ? server->reply.length : 0, false},
		.age_ns = age_ns};
	select->columns.count = 0;
	select->may_share = false;
	select->topic = 0;
	return rc;
}

static int read_features(struct clickhouse *server)
{
	/* With several servers, this statement also tells whether one still answers. */
	struct select select = {.may_share = server->urls.count == 1};
	struct result rows;
	features_select(&select);
	int rc = clickhouse_select(server, &select, &rows);
	rc = features_take(&server->features, &rows) ?: rc;
	return clickhouse_check_rows(server, &rows, rc);
}

int clickhouse_connect(struct clickhouse *server)
{
	size_t choices = server->is_fixed ? 1 : server->urls.count;
	if (choices == 1)
		return read_features(server);
	libcurl.easy_setopt(server->curl, CURLOPT_TIMEOUT, FAILOVER_TIMEOUT_S);
	int rc;
	do {
		turn_to(server, server->current + server->has_failed);
		*server->failure = (struct failure){0};
		rc = read_features(server);
		server->has_failed |= rc == -EBADMSG;
	} while (server->has_failed && --choices);
	libcurl.easy_setopt(server->curl, CURLOPT_TIMEOUT, REQUEST_TIMEOUT_S);
	if (!server->has_failed)
		return rc;
	struct failure last = *server->failure;
	*server->failure = (struct failure){0};
	return failure_set(server->failure, rc, "all %zu servers have failed, and the last so: %s",
			   server->urls.count, last.message);
}

/* ClickHouse answers a change with nothing. A page from some proxy must not pass for that. */
static int post_change(struct clickhouse *server, const char *statement, struct buffer *body)
{
	bool together = statement && clickhouse_has(server, "setting", "async_insert");
	int rc = post(server, together ? FOR_WRITING_TOGETHER : FOR_WRITING, statement, body);
	return rc == 0 && server->reply.length
		       ? clickhouse_check_rows(server, &(struct result){0}, -EBADMSG)
		       : rc;
}

int clickhouse_execute(struct clickhouse *server, struct buffer *sql)
{
	return post_change(server, NULL, sql);
}

static void leave_out_unknown_columns(const struct clickhouse *server, const char *table,
				      struct insert *rows)
{
	bool known[INSERT_MAX_COLUMNS] = {0};
	bool knows_all = true;
	for (size_t i = 0; i < rows->column_count; i++) {
		known[i] = clickhouse_has(server, table, rows->names[i]);
		knows_all &= known[i];
	}
	if (!knows_all)
		insert_keep_columns(rows, known);
}

int clickhouse_insert(struct clickhouse *server, const char *table, struct insert *rows)
{
	const struct buffer *values = &rows->values;
	leave_out_unknown_columns(server, table, rows);
	if (values->length == 0 && !values->failed) {
		insert_release(rows);
		return 0;
	}
	struct buffer statement = {0};
	sql_add(&statement, "INSERT INTO %s (", table);
	for (size_t i = 0; i < rows->column_count; i++)
		sql_add(&statement, "%s%s", i ? ", " : "", rows->names[i]);
	sql_add(&statement, ") FORMAT RowBinary");
	buffer_append(&statement, "", 1);

	struct buffer packed = {0};
	uLongf bytes = compressBound(values->length);
	uint8_t *room = buffer_reserve(&packed, bytes);
	packed.failed = !room || values->failed || statement.failed ||
			compress2(room, &bytes, values->data, values->length, Z_BEST_SPEED) != Z_OK;
	packed.length = bytes;
	insert_release(rows);
	int rc = post_change(server, statement.failed ? "" : (char *)statement.data, &packed);
	buffer_release(&statement);
	return rc;
}

int clickhouse_check_rows(struct clickhouse *server, const struct result *result, int rc)
{
	if (rc == -EBADMSG || (rc == 0 && result->rest.failed))
		return failure_set(
			server->failure, -EBADMSG,
			"the answer from %s is not what ClickHouse gives for kprof's tables",
			clickhouse_url(server));
	return rc;
}
