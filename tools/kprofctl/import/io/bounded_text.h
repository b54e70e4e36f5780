/* A job, host or device name from outside, made fit for the wire. */
#pragma once

#include <stddef.h>

#include "proto/wire/limits.h"

/* Makes it valid UTF-8, and cuts it to the limit between two characters. */
int bounded_text_set(char text[LIMIT_TEXT_BYTES + 1], const char *bytes, size_t length);
