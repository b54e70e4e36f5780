/* The bounds on sources, names and batches of records. docs/reference/limits.md explains them. */
#pragma once

#include <stdint.h>

#define SOURCE_ID_BYTES 16

#define LIMIT_NAME_BYTES (1U << 20)
/* This bounds a job, host, program, category, reason, metric or device name, and a label's parts.
 */
#define LIMIT_TEXT_BYTES 512U
#define LIMIT_LABELS 64U
/* The ordinals of devices are below this. */
#define LIMIT_DEVICES 1024U

#define LIMIT_BATCH_RECORDS 16384U
#define LIMIT_BATCH_METRICS 32U
/* This bounds each of a batch's lists of devices, losses, state changes and spans. */
#define LIMIT_BATCH_NOTES 1024U
#define LIMIT_UNFINISHED 256U
/* A source has counts of this many communicators. */
#define LIMIT_COMMUNICATORS 256U

/* A client resets its dictionaries before it passes any of these. */
#define LIMIT_DICTIONARY_NAMES 16384U
#define LIMIT_DICTIONARY_SHAPES 65536U
#define LIMIT_DICTIONARY_BYTES (4U << 20)

/* No record ends after this instant, which is in the year 2255. */
#define LIMIT_TIME_NS UINT64_C(9000000000000000000)
