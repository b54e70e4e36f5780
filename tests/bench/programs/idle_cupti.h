/*
 * A libcupti that agrees to everything and does nothing. The stand-in's own work for a record is
 * several times that of kprof, and would drown it.
 */
#pragma once

#include <cupti.h>

/* Those that were registered last. */
void idle_cupti_callbacks(CUpti_BuffersCallbackRequestFunc *request,
			  CUpti_BuffersCallbackCompleteFunc *complete);
