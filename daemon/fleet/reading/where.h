/*
 * A selection as conditions of SQL, each of which begins with AND. A filter's text goes in only as
 * hexadecimal digits, and its number only as one that was parsed.
 */
#pragma once

#include "daemon/query/select/selection.h"

/* Appends the value of a label of kprof.sources, or '' for none. This alone has no AND. */
void where_add_label_value(struct buffer *sql, const char *key);
/* Keeps the rows whose uid the asker may see, and --user selects. */
void where_add_user(struct buffer *sql, const struct selection *selection);
/* Keeps the rows whose source has not been cleared. */
void where_add_uncleared(struct buffer *sql);
/* Keeps the rows of kprof.sources that are selected, and reach into the window. */
void where_add_sources(struct buffer *sql, const struct selection *selection);
/* Keeps the rows of kprof.sources that are of a selected job, whatever else is selected. */
void where_add_jobs_of_sources(struct buffer *sql, const struct selection *selection);
/* Keeps the rows of kprof.sources that may have a selected GPU. */
void where_add_gpus_of_sources(struct buffer *sql, const struct selection *selection);
/*
 * Keeps the rows, of any table with a source, whose source is selected and has not been cleared. No
 * selected source may be older than `first_era`, which can always be 0.
 */
void where_add_of_sources(struct buffer *sql, const struct selection *selection,
			  uint64_t first_era);
/* Keeps the rows of kprof.rollups whose GPU is selected. */
void where_add_gpus(struct buffer *sql, const struct selection *selection);
/* Keeps the rows of kprof.rollups whose source and GPU are selected. */
void where_add_owners(struct buffer *sql, const struct selection *selection);
/* Keeps the rows of kprof.rollups or kprof.names that are of a selected kind. */
void where_add_kinds(struct buffer *sql, const struct selection *selection);
/* Keeps the rows of kprof.rollups that are of a selected class. */
void where_add_classes(struct buffer *sql, const struct selection *selection);
/* Keeps the rows of kprof.names that a pattern may match. selection_has_name must then decide. */
void where_add_patterns(struct buffer *sql, const struct selection *selection);
