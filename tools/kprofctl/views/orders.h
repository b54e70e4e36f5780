/* Gives an order to running programs, and shows who obeyed. */
#pragma once

#include "proto/common.pb-c.h"
#include "tools/kprofctl/cli/invocation.h"

/* `deed` is the word for what was done: "Paused". Fails if a program did not answer. Reports. */
int orders_give(const struct invocation *invocation, Kprof__Order *order, const char *deed);
