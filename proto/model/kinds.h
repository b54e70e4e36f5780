/*
 * The table of record kinds. All code that depends on what a kind is reads its row here, or is a
 * switch with no default branch. docs/dev/extending.md says how to add a kind.
 */
#pragma once

#include <stdbool.h>

#include "proto/ingest.pb-c.h"
#include "proto/model/choices.h"

/* A batch, and so a block, holds records of one family. The numbers are stored, so only append. */
enum family {
	FAMILY_GPU,
	FAMILY_RANGE,
	FAMILY_LAUNCH,
	FAMILY_STEP,
	FAMILY_SYNC,
	FAMILY_COLLECTIVE,
};

#define FAMILY_COUNT (FAMILY_COLLECTIVE + 1)
/* The families of traced kinds come first. The library's chunks hold no others. */
#define FAMILY_TRACED_COUNT (FAMILY_LAUNCH + 1)

/* What the records of a kind count as in a GPU's busy time. */
enum kind_busy {
	KIND_NOT_BUSY,
	/* The kernel's class decides between compute and communication. */
	KIND_BUSY_KERNEL,
	KIND_BUSY_COPY,
};

/* When an answer includes a kind. */
enum kind_listing {
	/* It is also included when the request has no `kind` filter. */
	KIND_BY_DEFAULT,
	KIND_IF_ASKED,
};

/* Where the records of a kind come from. */
enum kind_origin {
	/* A program did this. Only such kinds count in `records`, and are imported and exported. */
	KIND_TRACED,
	/* It is computed from other records, whose time it would count a second time. */
	KIND_DERIVED,
	/* A source sends it to explain other records. Like a derived kind, it counts nowhere. */
	KIND_EXPLAINING,
};

/*
 * A row has the kind's name in ingest.proto and then the fields of struct kind_definition, in their
 * order. A row that leaves a field out does not compile.
 */
/* clang-format off */
#define RECORD_KINDS(ROW) \
	ROW(KERNEL, "kernel", "kernels",  "KERNELS",  "kernel",          FAMILY_GPU,    KIND_BUSY_KERNEL, KIND_BY_DEFAULT, KIND_TRACED) \
	ROW(MEMCPY, "memcpy", "memcpys",  "COPIES",   "gpu_memcpy",      FAMILY_GPU,    KIND_BUSY_COPY,   KIND_IF_ASKED,   KIND_TRACED) \
	ROW(MEMSET, "memset", "memsets",  "MEMSETS",  "gpu_memset",      FAMILY_GPU,    KIND_BUSY_COPY,   KIND_IF_ASKED,   KIND_TRACED) \
	ROW(RANGE,  "range",  "ranges",   "RANGES",   "user_annotation", FAMILY_RANGE,  KIND_NOT_BUSY,    KIND_IF_ASKED,   KIND_TRACED) \
	ROW(LAUNCH, "launch", "launches", "LAUNCHES", "cuda_runtime",    FAMILY_LAUNCH, KIND_NOT_BUSY,    KIND_IF_ASKED,   KIND_TRACED) \
	ROW(STEP,   "step",   "steps",    "STEPS",    "step",            FAMILY_STEP,   KIND_NOT_BUSY,    KIND_IF_ASKED,   KIND_DERIVED) \
	ROW(SYNC,   "sync",   "syncs",    "SYNCS",    "cuda_runtime",    FAMILY_SYNC,   KIND_NOT_BUSY,    KIND_IF_ASKED,   KIND_EXPLAINING) \
	ROW(COLLECTIVE, "collective", "collectives", "COLLECTIVES", "collective", FAMILY_COLLECTIVE, KIND_NOT_BUSY, KIND_IF_ASKED, KIND_EXPLAINING)
/* clang-format on */

struct kind_definition {
	/* Filters, answers, SQL and the fleet call the kind by this name. */
	const char *name;
	/* A count of its records has this field name in JSON, and this heading in a table. */
	const char *plural;
	const char *heading;
	/* Its events have this category in a Chrome trace. */
	const char *trace_category;
	enum family family;
	enum kind_busy busy;
	enum kind_listing listing;
	enum kind_origin origin;
};

#define KIND_ROW_NUMBER(id, ...) KIND_ROW_##id,
enum {
	RECORD_KINDS(KIND_ROW_NUMBER) KIND_ROW_COUNT
};
#define KIND_COUNT ((int)KIND_ROW_COUNT)

/* It is in the header so that the compiler can fold the row of a constant kind. */
#define KIND_DEFINITION(id, name, plural, heading, category, family, busy, listing, origin) \
	[KPROF__KIND__KIND_##id] = {name, plural, heading, category, family, busy, listing, origin},
static const struct kind_definition kind_definitions[KIND_COUNT] = {RECORD_KINDS(KIND_DEFINITION)};

/* A set of kinds is an unsigned number with this bit for each. */
#define KIND_BIT(kind) (1U << (kind))

/* clang-format off */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): the next row, or 0, completes the expression */
#define KIND_BIT_IF(id, condition) ((unsigned)(condition) << KPROF__KIND__KIND_##id) |
#define KIND_IF_GPU(id, n, p, h, c, family, busy, listing, origin)     KIND_BIT_IF(id, (family) == FAMILY_GPU)
#define KIND_IF_RANGE(id, n, p, h, c, family, busy, listing, origin)   KIND_BIT_IF(id, (family) == FAMILY_RANGE)
#define KIND_IF_LAUNCH(id, n, p, h, c, family, busy, listing, origin)  KIND_BIT_IF(id, (family) == FAMILY_LAUNCH)
#define KIND_IF_BUSY(id, n, p, h, c, family, busy, listing, origin)    KIND_BIT_IF(id, (busy) != KIND_NOT_BUSY)
#define KIND_IF_DEFAULT(id, n, p, h, c, family, busy, listing, origin) KIND_BIT_IF(id, (listing) == KIND_BY_DEFAULT)
#define KIND_IF_TRACED(id, n, p, h, c, family, busy, listing, origin)  KIND_BIT_IF(id, (origin) == KIND_TRACED)
#define KIND_IF_SENT(id, n, p, h, c, family, busy, listing, origin)    KIND_BIT_IF(id, (origin) != KIND_DERIVED)
/* clang-format on */

/* These sets follow from the table, and are constants. */
#define KINDS_ALL (KIND_BIT(KIND_COUNT) - 1)
#define KINDS_GPU (RECORD_KINDS(KIND_IF_GPU) 0U)
#define KINDS_RANGE (RECORD_KINDS(KIND_IF_RANGE) 0U)
#define KINDS_LAUNCH (RECORD_KINDS(KIND_IF_LAUNCH) 0U)
#define KINDS_HOST (KINDS_RANGE | KINDS_LAUNCH)
#define KINDS_BUSY (RECORD_KINDS(KIND_IF_BUSY) 0U)
#define KINDS_BY_DEFAULT (RECORD_KINDS(KIND_IF_DEFAULT) 0U)
#define KINDS_TRACED (RECORD_KINDS(KIND_IF_TRACED) 0U)
#define KINDS_SENT (RECORD_KINDS(KIND_IF_SENT) 0U)

static inline bool kind_is_in(Kprof__Kind kind, unsigned kinds)
{
	return kinds & KIND_BIT(kind);
}

static inline enum family kind_family(Kprof__Kind kind)
{
	return kind_definitions[kind].family;
}

/* Returns whether a number from a socket or a file is a kind. Only then may it be looked up. */
bool kind_is_known(uint64_t number);
/* Returns the kind's name. The address is the same on every call, so it may be compared. */
const char *kind_name(Kprof__Kind kind);
/* Returns the kind of that name, or -EINVAL. */
int kind_parse(const char *name);

/* Returns the names of a set of kinds as "a, b or c", and marks those that are in `defaults`. */
struct choices kinds_list(unsigned kinds, unsigned defaults);
