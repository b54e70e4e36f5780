/* The background thread: it gathers what was recorded, sends it, and obeys the daemon's orders. */
#pragma once

/* Starts it, with all signals blocked. It runs until the process says goodbye. */
int courier_start(void);
