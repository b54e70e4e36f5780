/* The tracer of the ranges that a program opens through kprof.h, and of their metrics. */
#pragma once

#include "client-lib/process/tracer.h"

extern struct tracer host_tracer;
