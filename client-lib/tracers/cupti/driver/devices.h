/* Describes each GPU that records mention, once. */
#pragma once

#include <cupti.h>

/* Finds the driver's functions, and calls none of them. */
void devices_init(void);
/* Notes that a record ran on that device. It is safe inside a buffer callback. */
void devices_note_use(uint32_t ordinal);
/*
 * Keeps CUPTI's facts about a device, in case the driver cannot be asked. It is safe in a
 * callback.
 */
void devices_note_record(const CUpti_ActivityDevice4 *record);
/* Describes the devices that are newly used to the daemon. One thread at a time may call it. */
void devices_describe(void);
