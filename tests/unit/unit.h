/* What every unit test shares. A test file defines unit_add_tests; main is here. */
#pragma once

#include <check.h>
#include <stdbool.h>
#include <stdint.h>

void unit_add_tests(TCase *tests);

/* Tells whether KPROF_TEST_QUICK is set. A long sweep then tries only a sample of its cases. */
bool unit_is_quick(void);

/* A seeded generator (SplitMix64), so that a failure can be repeated. */
uint64_t unit_random(uint64_t *state);
