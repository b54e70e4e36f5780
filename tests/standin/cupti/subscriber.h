/* The Callback API: its one subscriber hears of the driver's and the runtime's calls. */
#pragma once

#include "tests/standin/gpu.h"

/* Whether any such call is listened to, for which CUPTI makes correlation ids. */
bool subscriber_hears_calls(void);
/* Reports the entry into a call and the exit from it. The caller holds none of CUPTI's locks. */
void subscriber_report_call(const struct work *call);
void subscriber_forget(void);
