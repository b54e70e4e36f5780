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
