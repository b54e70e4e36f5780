/* A set of the driver's or the runtime's calls, by their callback ids. Any thread. */
#pragma once

#include <cupti.h>
#include <stdatomic.h>
#include <stdbool.h>

#define CALL_SET_SIZE 2048

struct call_set {
	atomic_bool has[CALL_SET_SIZE];
	atomic_int count;
};

static inline void call_set_put(struct call_set *set, CUpti_CallbackId call, bool on)
{
	set->count += (int)on - (int)atomic_exchange(&set->has[call], on);
}

static inline void call_set_put_all(struct call_set *set, bool on)
{
	for (CUpti_CallbackId call = 0; call < CALL_SET_SIZE; call++)
		call_set_put(set, call, on);
}
