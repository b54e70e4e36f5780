/* Marks a function that loops over whole columns. Its file also needs kprof_vectorize. */
#pragma once

/* x86's baseline cannot compare 64-bit vectors. Sanitizers are not up yet when a clone is chosen.
 */
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__) && \
	!defined(__SANITIZE_THREAD__)
#define VECTORIZED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORIZED
#endif
