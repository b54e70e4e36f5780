/* The kernel names that records point to. The caller serialises all calls. */
#pragma once

/* One shared copy for each name. NULL gives NULL. */
const char *names_share(const char *name);
/* Overwrites every name, and gives their addresses to the names that come next. */
void names_unload(void);
