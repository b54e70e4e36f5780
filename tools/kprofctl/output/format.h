/* Lists the formats in which an answer can be written. */
#pragma once

enum format {
	FORMAT_TABLE,
	FORMAT_JSON,
	FORMAT_CSV,
	FORMAT_COUNT
};
