/*
 * Takes the ranges in which NCCL describes its calls. Any thread may call these functions, and they
 * leave errno alone.
 */
#pragma once

#include "client-lib/tracers/nvtx/schemas.h"

/* NCCL's ranges are in the NVTX domain of this name. */
#define NCCL_DOMAIN "NCCL"

/* Notes that this thread has entered the NCCL function of that name. `payloads` may be NULL. */
void nccl_note_begin(const void *domain, const char *name, const struct nvtx_payload *payloads,
		     size_t count);
/* Notes the payloads with which this thread leaves an NCCL function. */
void nccl_note_end(const void *domain, const struct nvtx_payload *payloads, size_t count);
