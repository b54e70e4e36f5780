/* Makes a record of the kind `collective` from each kernel of NCCL's in a trace. */
#pragma once

#include "tools/kprofctl/import/json/json_value.h"
#include "tools/kprofctl/import/spool/spool.h"

/* What PyTorch says of the call among its kernel's args. */
enum nccl_detail {
	NCCL_COLLECTIVE_NAME,
	NCCL_INPUT_ELEMENTS,
	NCCL_OUTPUT_ELEMENTS,
	NCCL_ELEMENT_TYPE,
	NCCL_GROUP_SIZE,
	NCCL_GROUP_NAME,
	NCCL_GROUP_RANKS,
	NCCL_DETAIL_COUNT
};

/* Each text is cut to fit, and is empty if the trace does not have it. */
struct nccl_details {
	char texts[NCCL_DETAIL_COUNT][128];
};

void nccl_details_clear(struct nccl_details *details);
void nccl_details_set(struct nccl_details *details, enum nccl_detail detail,
		      struct json_value value);

/*
 * If *record, with that name, is a kernel of NCCL's, turns it into that of its collective and
 * returns 1. Otherwise returns 0, or a negative errno. `details` may be NULL.
 */
int nccl_kernel_convert(struct spool *spool, const void *name, size_t name_bytes,
			const struct nccl_details *details, struct spool_record *record);
