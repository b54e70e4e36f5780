/* What every unit test shares. A test file defines unit_add_tests; main is here. */
#pragma once

#include <check.h>
#include <stdint.h>

void unit_add_tests(TCase *tests);

/* A seeded generator (SplitMix64), so that a failure can be repeated. */
uint64_t unit_random(uint64_t *state);
