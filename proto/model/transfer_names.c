/* Holds every possible name of a copy or a memset. */
#include "proto/model/transfer_names.h"

#define NAME_BYTES sizeof("Memcpy Unknown (Managed Static -> Managed Static)")

#define EACH_TARGET(before)                                                                \
	{                                                                                  \
		before "Unknown)", before "Pageable)", before "Pinned)", before "Device)", \
			before "Array)", before "Managed)", before "Device Static)",       \
			before "Managed Static)"                                           \
	}
#define EACH_PAIR(direction)                                                    \
	{                                                                       \
		EACH_TARGET("Memcpy " direction " (Unknown -> "),               \
			EACH_TARGET("Memcpy " direction " (Pageable -> "),      \
			EACH_TARGET("Memcpy " direction " (Pinned -> "),        \
			EACH_TARGET("Memcpy " direction " (Device -> "),        \
			EACH_TARGET("Memcpy " direction " (Array -> "),         \
			EACH_TARGET("Memcpy " direction " (Managed -> "),       \
			EACH_TARGET("Memcpy " direction " (Device Static -> "), \
			EACH_TARGET("Memcpy " direction " (Managed Static -> ") \
	}

/* The preprocessor builds all names, so that naming a record costs only a look-up. */
static const char copy_names[DIRECTION_COUNT][MEMORY_COUNT][MEMORY_COUNT][NAME_BYTES] = {
	EACH_PAIR("Unknown"), EACH_PAIR("HtoD"), EACH_PAIR("DtoH"), EACH_PAIR("HtoA"),
	EACH_PAIR("AtoH"),    EACH_PAIR("AtoA"), EACH_PAIR("AtoD"), EACH_PAIR("DtoA"),
	EACH_PAIR("DtoD"),    EACH_PAIR("HtoH"), EACH_PAIR("PtoP"),
};
static const char memset_names[MEMORY_COUNT][NAME_BYTES] = EACH_TARGET("Memset (");

static unsigned known_memory(unsigned memory)
{
	return memory < MEMORY_COUNT ? memory : MEMORY_UNKNOWN;
}

const char *transfer_copy_name(unsigned direction, unsigned from, unsigned to)
{
	direction = direction < DIRECTION_COUNT ? direction : DIRECTION_UNKNOWN;
	return copy_names[direction][known_memory(from)][known_memory(to)];
}

const char *transfer_memset_name(unsigned to)
{
	return memset_names[known_memory(to)];
}

enum side {
	SIDE_HOST,
	SIDE_DEVICE,
	SIDE_ARRAY,
	SIDE_COUNT
};

static enum side side_of(unsigned memory)
{
	if (memory == MEMORY_PAGEABLE || memory == MEMORY_PINNED)
		return SIDE_HOST;
	return memory == MEMORY_ARRAY ? SIDE_ARRAY : SIDE_DEVICE;
}

enum direction transfer_direction(unsigned from, unsigned to)
{
	static const enum direction directions[SIDE_COUNT][SIDE_COUNT] = {
		{DIRECTION_HOST_TO_HOST, DIRECTION_HOST_TO_DEVICE, DIRECTION_HOST_TO_ARRAY},
		{DIRECTION_DEVICE_TO_HOST, DIRECTION_DEVICE_TO_DEVICE, DIRECTION_DEVICE_TO_ARRAY},
		{DIRECTION_ARRAY_TO_HOST, DIRECTION_ARRAY_TO_DEVICE, DIRECTION_ARRAY_TO_ARRAY},
	};
	if (known_memory(from) == MEMORY_UNKNOWN || known_memory(to) == MEMORY_UNKNOWN)
		return DIRECTION_UNKNOWN;
	return directions[side_of(from)][side_of(to)];
}
