/* Turns a reply in which ClickHouse refuses a statement into an error code and a message. */
#pragma once

#include "proto/util/buffer.h"
#include "proto/util/failure.h"

/*
 * Describes the reply in *failure, and returns the code for its cause:
 *
 *     -EBUSY       the server is overloaded, and wants fewer requests
 *     -EHOSTDOWN   it cannot work without a shard or a coordinator that is down
 *     -ENOENT      a table or a column is missing
 *     -EPERM       the user lacks a grant
 *     -EFBIG       the partition is larger than the server lets a statement drop
 *     -EREMOTEIO   anything else
 */
int refusal_describe(const char *url, long status, const struct buffer *reply,
		     struct failure *failure);
