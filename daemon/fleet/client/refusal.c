/* Sorts ClickHouse's errors by what the caller should do about them. */
#include "daemon/fleet/client/refusal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/util/text.h"

#define MAX_COMPLAINT_BYTES 300
#define CODE_PREFIX "Code: "

/* These are the same in all versions of ClickHouse that have them. */
enum server_error {
	NO_SUCH_COLUMN_IN_TABLE = 16,
	UNKNOWN_IDENTIFIER = 47,
	UNKNOWN_TABLE = 60,
	UNKNOWN_DATABASE = 81,
	QUOTA_EXCEEDED = 201,
	TOO_MANY_SIMULTANEOUS_QUERIES = 202,
	NO_ZOOKEEPER = 225,
	MEMORY_LIMIT_EXCEEDED = 241,
	TABLE_IS_READ_ONLY = 242,
	TOO_MANY_PARTS = 252,
	ALL_CONNECTION_TRIES_FAILED = 279,
	TABLE_SIZE_EXCEEDS_MAX_DROP_SIZE_LIMIT = 359,
	ACCESS_DENIED = 497,
	KEEPER_EXCEPTION = 999,
};

/* A proxy or a load balancer answers with these, and with no code of ClickHouse's. */
enum http_status {
	HTTP_TOO_MANY_REQUESTS = 429,
	HTTP_SERVICE_UNAVAILABLE = 503,
};

static int describe(const char *url, long status, long error, const char *text,
		    struct failure *failure)
{
	if (error == 0 && (status == HTTP_TOO_MANY_REQUESTS || status == HTTP_SERVICE_UNAVAILABLE))
		error = TOO_MANY_SIMULTANEOUS_QUERIES;
	switch (error) {
	case UNKNOWN_TABLE:
	case UNKNOWN_DATABASE:
		return failure_set(
			failure, -ENOENT,
			"ClickHouse at %s lacks kprof's tables: run 'kprofctl fleet init' (%s)",
			url, text);
	case NO_SUCH_COLUMN_IN_TABLE:
	case UNKNOWN_IDENTIFIER:
		return failure_set(failure, -ENOENT,
				   "ClickHouse at %s has tables of an earlier kprof: run 'kprofctl "
				   "fleet init' for each of its servers (%s)",
				   url, text);
	case QUOTA_EXCEEDED:
	case TOO_MANY_SIMULTANEOUS_QUERIES:
	case MEMORY_LIMIT_EXCEEDED:
	case TOO_MANY_PARTS:
		return failure_set(failure, -EBUSY,
				   "ClickHouse at %s is overloaded, and answered %ld: %s", url,
				   status, text);
	case ALL_CONNECTION_TRIES_FAILED:
		return failure_set(failure, -EHOSTDOWN, "a shard of ClickHouse at %s is down: %s",
				   url, text);
	case NO_ZOOKEEPER:
	case TABLE_IS_READ_ONLY:
	case KEEPER_EXCEPTION:
		return failure_set(failure, -EHOSTDOWN,
				   "ClickHouse at %s cannot reach its Keeper or ZooKeeper: %s", url,
				   text);
	case ACCESS_DENIED:
		return failure_set(failure, -EPERM,
				   "ClickHouse at %s does not allow this user that: give "
				   "credentials with the right role from roles.sql (%s)",
				   url, text);
	default:
		return failure_set(failure,
				   error == TABLE_SIZE_EXCEEDS_MAX_DROP_SIZE_LIMIT ? -EFBIG
										   : -EREMOTEIO,
				   "ClickHouse at %s answered %ld: %s", url, status, text);
	}
}

int refusal_describe(const char *url, long status, const struct buffer *reply,
		     struct failure *failure)
{
	char *text = text_from_bytes(reply->length ? reply->data : (const uint8_t *)"",
				     MIN(reply->length, MAX_COMPLAINT_BYTES));
	if (!text)
		return -ENOMEM;
	long error = 0;
	if (strncmp(text, CODE_PREFIX, strlen(CODE_PREFIX)) == 0)
		error = strtol(text + strlen(CODE_PREFIX), NULL, 10);
	/* Only the later lines say which shard is down. */
	for (char *end = text; (end = strpbrk(end, "\r\n")); end++)
		*end = error == ALL_CONNECTION_TRIES_FAILED ? ' ' : '\0';
	int rc = describe(url, status, error, text, failure);
	free(text);
	return rc;
}
