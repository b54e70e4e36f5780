/* Turns the records in a CUPTI buffer into ours. Any thread. */
#pragma once

#include "client-lib/cupti/library.h"
#include "proto/ingest.pb-c.h"

/* -EPROTO: a record that CUPTI cannot step over hid the rest of the buffer. */
int activity_read(const struct library *library, uint8_t *buffer, size_t valid_bytes);
/* Until it is called with NULL, work that has no end time is also added to done->unfinished. */
void activity_list_unfinished(Kprof__OrderDone *done);
