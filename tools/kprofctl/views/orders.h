/* Sends an order (pause, resume or flush) to running programs. */
#pragma once

#include "proto/common.pb-c.h"
#include "tools/kprofctl/cli/invocation.h"

/*
 * Sends the order to the programs that the filters select, and prints which ones carried it out.
 * `past_verb` begins the summary, as in "Paused". It fails if a program did not answer. Returns an
 * exit status, and prints any error.
 */
int orders_give(const struct invocation *invocation, Kprof__Order *order, const char *past_verb);
