/* Instants and lengths of time, as people type them. */
#pragma once

#include <stdint.h>

/* 500ms, 90s, 15m, 1.5h, 7d, 2w, or a sum such as 1h30m. -EINVAL, or -ERANGE. */
int times_parse_duration(const char *text, uint64_t *duration_ns);

/*
 * A duration before now; "now"; the most recent 03:12[:00[.5]]; a date, with or without a time and
 * a zone; or Unix seconds. Without a zone it is local time. What lies before 1970 or after
 * LIMIT_TIME_NS is moved there, but for Unix seconds, which give -ERANGE. Else -EINVAL.
 */
int times_parse_instant(const char *text, uint64_t now_ns, uint64_t *instant_ns);
