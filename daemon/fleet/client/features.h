/*
 * What one ClickHouse server has, of the things that differ between its versions and between
 * releases of kprof's tables.
 */
#pragma once

#include "daemon/fleet/client/select.h"

/* A zeroed struct has nothing. */
struct features {
	/* Each name stands between two line feeds. */
	struct buffer names;
};

/* Writes the statement whose rows features_take reads. */
void features_select(struct select *select);
/* Replaces the features with those in the rows. */
int features_take(struct features *features, struct result *rows);
/*
 * Returns whether there is a table ("kprof.nodes", NULL), one of its columns ("kprof.nodes",
 * "name"), a setting ("setting", "async_insert"), or a table with an engine whose name begins with
 * Replicated ("replicated", "kprof.nodes").
 */
bool features_have(const struct features *features, const char *name, const char *part);
void features_release(struct features *features);
