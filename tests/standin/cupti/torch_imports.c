/* The entry points that PyTorch links to, and that neither kprof nor the player's profilers call.
 */
#include "tests/standin/cupti/entry.h"

#include <cupti.h>

/* The headers of CUDA 12 lack it. */
// NOLINTNEXTLINE(readability-redundant-declaration)
CUptiResult cuptiActivityEnableCudaEventDeviceTimestamps(uint8_t enable);

/* The stand-in has no records of CUDA events, so there is nothing to switch. */
STANDIN_EXPORT CUptiResult cuptiActivityEnableCudaEventDeviceTimestamps(uint8_t enable)
{
	ENTER(enable);
	return CUPTI_SUCCESS;
}
