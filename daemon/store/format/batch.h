/* What ingest hands to the store. It has been checked, and its text is valid UTF-8. */
#pragma once

#include "daemon/store/format/block.h"
#include "proto/control.pb-c.h"

/* The identity of a source, as one connection presents it. */
struct identity {
	uint8_t source_id[SOURCE_ID_BYTES];
	/*
	 * This random number, never zero, tells the connection from an earlier one of the source.
	 */
	int64_t connection;
	/* The source says that it began at this time. It is 0 if the source does not say. */
	uint64_t began_ns;
	Kprof__Source *source;
};

/* An entry of a connection's dictionary, shared with the batches that use it. */
struct batch_name {
	char *text;
	/* It is NULL if the text is stored as it is. */
	char *demangled;
	char *category;
	Kprof__Kind kind;
	/* Only the event loop's thread may use this count. */
	unsigned references;
	/*
	 * Only the writer thread may use the id. It is valid while the store's epoch equals
	 * `epoch`.
	 */
	int64_t id;
	uint64_t epoch;
};

struct batch {
	/*
	 * The message gives the number, devices, losses, states, spans and flags, but no columns.
	 */
	const Kprof__Batch *notes;
	/* The store fills in the ids of its names. */
	struct block block;
	/* This list has an entry for each name of the block. */
	struct batch_name **names;
	/* Both `names` and block.names have room for this many entries. */
	size_t name_room;
	/* This many invalid records were taken out, near invalid_ns, which is 0 if not known. */
	uint64_t invalid;
	uint64_t invalid_ns;
};
