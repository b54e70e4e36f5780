/*
 * Defines VECTORIZED, which marks a function that loops over whole columns. Its file must also be
 * passed to kprof_vectorize in CMake.
 */
#pragma once

/*
 * The baseline of x86-64 cannot compare 64-bit vectors, so there is a clone for AVX2. Builds with
 * sanitizers have none, because the loader picks a clone before they have started.
 */
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__) && \
	!defined(__SANITIZE_THREAD__)
#define VECTORIZED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORIZED
#endif

/* This keeps GCC from turning a loop that copies into calls of memmove. */
#ifdef __clang__
#define KEEPS_LOOPS
#else
#define KEEPS_LOOPS __attribute__((optimize("no-tree-loop-distribute-patterns")))
#endif
