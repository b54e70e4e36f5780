#include "tests/standin/cupti/release.h"

#if STANDIN_RELEASE == 126
const struct release release = {24, 208, 88, CUPTI_ERROR_NOT_INITIALIZED, false, false, false};
#elif STANDIN_RELEASE == 130
const struct release release = {130001, 216, 96, CUPTI_ERROR_UNKNOWN, true, true, true};
#elif STANDIN_RELEASE == 131
const struct release release = {130100, 224, 96, CUPTI_ERROR_UNKNOWN, true, true, true};
#endif
