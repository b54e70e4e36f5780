/* What ingest hands to the store: checked, and with text that is valid UTF-8. */
#pragma once

#include "daemon/store/format/block.h"
#include "proto/control.pb-c.h"

/* A source, as one connection presents it. */
struct identity {
	uint8_t source_id[SOURCE_ID_BYTES];
	/* Random and not zero. Tells this connection from an earlier one of the same source. */
	int64_t connection;
	/* When the source says that it began, or 0 if it does not say. */
	uint64_t began_ns;
	Kprof__Source *source;
};

/* An entry of a connection's dictionary, shared with the batches that use it. */
struct batch_name {
	char *text;
	/* NULL if the text is to stand as it is. */
	char *demangled;
	char *category;
	Kprof__Kind kind;
	/* The loop's thread only. */
	unsigned references;
	/* The writer's thread only: its id in the store, good while the store is in this epoch. */
	int64_t id;
	uint64_t epoch;
};

struct batch {
	/* Its number, devices, losses, states, spans and flags. The columns are in `block`. */
	const Kprof__Batch *notes;
	/* The store fills in the ids of its names. */
	struct block block;
	/* One for each name of the block. */
	struct batch_name **names;
	/* How many names those two lists have room for. */
	size_t name_room;
	/* Records that were taken out, and a time near theirs (0: none is known). */
	uint64_t invalid;
	uint64_t invalid_ns;
};
