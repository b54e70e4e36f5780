/*
 * A selection as conditions of SQL, each of which begins with AND. A filter's text goes in only as
 * hexadecimal digits, and its number only as one that was parsed.
 */
#pragma once

#include "daemon/query/select/selection.h"

/* For a table with the column uid: what the asker may see, and --user. */
void where_add_user(struct buffer *sql, const struct selection *selection);
/* For a table with the column source: it was not cleared. */
void where_add_uncleared(struct buffer *sql);
/* For kprof.sources: the source is selected and reaches the window; it may have a selected GPU. */
void where_add_sources(struct buffer *sql, const struct selection *selection);
void where_add_gpus_of_sources(struct buffer *sql, const struct selection *selection);
/* The last three together, for any other table with the column source. */
void where_add_of_sources(struct buffer *sql, const struct selection *selection);
/* For kprof.rollups: the source and the GPU are selected. */
void where_add_owners(struct buffer *sql, const struct selection *selection);
/* For kprof.rollups and kprof.names. */
void where_add_kinds(struct buffer *sql, const struct selection *selection);
/* For kprof.rollups. */
void where_add_classes(struct buffer *sql, const struct selection *selection);
/* For kprof.names: all that a pattern may match, and some more. selection_has_name decides. */
void where_add_patterns(struct buffer *sql, const struct selection *selection);
