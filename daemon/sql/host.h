/*
 * Sends every call of SQLite to the copy that loaded the extension. The build includes this header
 * first in each of the extension's files, including those of the store.
 */
#pragma once

#include <sqlite3ext.h>

SQLITE_EXTENSION_INIT3
