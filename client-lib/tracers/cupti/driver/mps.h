/*
 * Decides whether MPS forbids tracing. On GPUs before Hopper, a traced cooperative kernel hangs
 * under MPS. One thread at a time may call these functions.
 */
#pragma once

#include "client-lib/tracers/cupti/driver/library.h"

enum mps_verdict {
	MPS_ALLOWS,
	/* MPS may be in use, and only the driver can tell. No kind may be enabled yet. */
	MPS_UNDECIDED,
	MPS_FORBIDS,
};

/* Looks for an MPS control daemon, and at KPROF_MPS. It is safe inside InitializeInjection. */
enum mps_verdict mps_look(void);
/* Settles MPS_UNDECIDED, unless CUDA has not started yet. It is not for InitializeInjection. */
enum mps_verdict mps_ask_driver(const struct library *library);
/* Returns why nothing is traced, or NULL for MPS_ALLOWS. The text lives as long as the process. */
const char *mps_reason(enum mps_verdict verdict);
