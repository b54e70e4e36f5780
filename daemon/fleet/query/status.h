/* A source's status, as its node last sent it. */
#pragma once

#include "daemon/fleet/reading/reading.h"

/* Unpacks the column `status`. The caller frees it with kprof__source_status__free_unpacked. */
int status_take(struct result *row, Kprof__SourceStatus **status);
