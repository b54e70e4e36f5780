/* Opens the snapshots of an answer, and notices when its client has left. */
#include "daemon/query/answer/answer.h"

#include <assert.h>
#include <poll.h>

int answer_read(struct answer *answer, int (*read)(struct answer *answer, void *context),
		void *context)
{
	assert(!answer->has_snapshot);
	answer->has_snapshot = answer->replies.forbidden = true;
	int rc = snapshot_begin(answer->snapshot);
	if (rc == 0)
		rc = read(answer, context);
	rc = snapshot_end(answer->snapshot, rc, &answer->failure);
	answer->has_snapshot = answer->replies.forbidden = false;
	answer->has_sent |= rc == 0;
	return rc;
}

bool answer_is_abandoned(void *context)
{
	struct pollfd connection = {.fd = ((const struct answer *)context)->replies.fd};
	return poll(&connection, 1, 0) > 0;
}
