/* The causes of idle time. daemon/steps/idle_causes.c says how each is recognised. */
#pragma once

/* The numbers travel on the control socket, so only append. */
enum idle_cause {
	IDLE_UNEXPLAINED,
	IDLE_INPUT,
	IDLE_SYNC,
	IDLE_LAUNCH,
	IDLE_STARTUP,
};

#define IDLE_CAUSE_COUNT (IDLE_STARTUP + 1)

/* What is known of idle time that is unexplained. These numbers travel on the socket too. */
enum idle_detail {
	/* There is no launch call to tell more. */
	IDLE_DETAIL_NONE,
	/* The interval is no longer than a GPU takes to start a kernel. */
	IDLE_DETAIL_BRIEF,
	/* The next record had been launched already. */
	IDLE_DETAIL_QUEUED,
	/* The host launched nothing for a long time. */
	IDLE_DETAIL_HOST_AWAY,
	/* Records may be missing, so the GPU may not have been idle at all. */
	IDLE_DETAIL_UNTRACED,
};

#define IDLE_DETAIL_COUNT (IDLE_DETAIL_UNTRACED + 1)

/* Returns the word that users know the cause by. The string is static. */
static inline const char *idle_cause_name(enum idle_cause cause)
{
	static const char *const names[IDLE_CAUSE_COUNT] = {
		[IDLE_UNEXPLAINED] = "unexplained",
		[IDLE_INPUT] = "input",
		[IDLE_SYNC] = "sync",
		[IDLE_LAUNCH] = "launch",
		[IDLE_STARTUP] = "startup",
	};
	return names[cause];
}
