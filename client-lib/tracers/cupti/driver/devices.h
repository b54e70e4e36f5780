/* Describes each GPU that records mention, once. */
#pragma once

#include <cupti.h>

/* Finds the driver's functions, and calls none of them. */
void devices_init(void);
/* These two are for the buffer callback. */
void devices_note_use(uint32_t ordinal);
void devices_note_record(const CUpti_ActivityDevice4 *record);
/* Asks the driver about the devices that are new. One thread at a time. */
void devices_describe(void);
