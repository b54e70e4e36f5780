/* The protocol's version and the sizes of its frames, on which both ends of a socket agree. */
#pragma once

#include "proto/model/limits.h"

#define PROTOCOL_VERSION 1

#define LIMIT_FRAME_BYTES (8U << 20)
#define LIMIT_HELLO_BYTES (128U << 10)
#define LIMIT_REQUEST_BYTES (5U << 20)
