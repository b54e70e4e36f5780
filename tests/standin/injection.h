/* Loading CUDA_INJECTION64_PATH. */
#pragma once

/* As in the driver, a library that is missing or fails is passed over in silence. */
void injection_load(void);
