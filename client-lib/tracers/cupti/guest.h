/*
 * What kprof knows about the guest, which is any other profiler in the process that uses the same
 * CUPTI. It is learnt from the guest's hooked calls. Any thread may call these; none calls CUPTI.
 */
#pragma once

#include <cupti.h>
#include <stdbool.h>

enum guest_action {
	GUEST_OTHER,
	GUEST_REGISTERS,
	GUEST_SETS_CLOCK,
	GUEST_ENABLES,
	GUEST_DISABLES,
	GUEST_FLUSHES,
	GUEST_COUNTS_DROPS,
	GUEST_FINALIZES,
};

/* One call to CUPTI, with those of its arguments that matter for its action. */
struct guest_call {
	enum guest_action action;
	CUpti_ActivityKind kind;
	/* It is NULL if the kind is switched for all contexts. */
	CUcontext context;
	CUpti_BuffersCallbackRequestFunc request;
	CUpti_BuffersCallbackCompleteFunc complete;
	size_t *dropped;
};

/* Notes that a guest was using CUPTI before the hooks were there, so its kinds are not known. */
void guest_came_first(bool has_own_clock);

/* Counts a hooked call as in progress. kprof yields after this, and before guest_before_call. */
void guest_enter(void);
/* Notes what the call will change, just before it goes through to CUPTI. */
void guest_before_call(const struct guest_call *call);
/* Notes the call's result, and that it is no longer in progress. */
void guest_after_call(const struct guest_call *call, CUptiResult result);

/*
 * Whether the records that CUPTI makes now are the guest's. `kernels_stay_on` says that kprof could
 * not switch its kernel kind off, so that records also come when the guest has asked for none.
 */
bool guest_wants_buffers(bool kernels_stay_on);
/* Asks the guest for a buffer. Returns false if it has registered no callbacks. */
bool guest_request_buffer(uint8_t **buffer, size_t *bytes, size_t *max_records);
/* Gives a buffer back to the guest. Returns false if it has registered no callbacks. */
bool guest_complete_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t bytes,
			   size_t valid_bytes);
/* Returns whether this thread is inside one of the guest's buffer callbacks. */
bool guest_is_in_callback(void);

/*
 * Returns whether the guest has stopped, has asked for its records, and has made no call for a
 * second.
 */
bool guest_is_done(void);
/* Returns whether CUPTI still has a buffer of the guest's. */
bool guest_has_buffers(void);
/*
 * Notes that kprof has CUPTI again. Reading CUPTI's count of dropped records resets it, so what
 * the guest had left unread is given here, and is added to its next reading.
 */
void guest_left(size_t unread_drops);
