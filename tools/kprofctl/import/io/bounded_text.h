/* Makes a job, host or device name from a file valid for the protocol. */
#pragma once

#include <stddef.h>

#include "proto/wire/limits.h"

/* Copies the bytes to `text` as valid UTF-8, cut to the limit. Returns 0 or -ENOMEM. */
int bounded_text_set(char text[LIMIT_TEXT_BYTES + 1], const char *bytes, size_t length);
