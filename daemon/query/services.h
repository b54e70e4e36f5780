/* The parts of the daemon that answers are made from. */
#pragma once

#include "daemon/ingest/ingest.h"

struct services {
	struct store_file *file;
	/* Both are NULL if the file is only read. */
	struct writer *writer;
	struct ingest *ingest;
};
