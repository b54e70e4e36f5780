/* The variables with which the library's cost on a GPU is tuned, and the numbers that they take. */
#pragma once

#define TUNING_FLUSH_VARIABLE "KPROF_FLUSH_MS"
#define TUNING_MIN_FLUSH_MS 1
/* With a longer flush period, a record could take more than two seconds to reach a query. */
#define TUNING_MAX_FLUSH_MS 250

#define TUNING_BUFFER_VARIABLE "KPROF_CUPTI_BUFFER_KIB"
#define TUNING_MIN_BUFFER_KIB 16
#define TUNING_MAX_BUFFER_KIB 8192
