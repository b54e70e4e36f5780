/*
 * Sends every call of SQLite to the copy that loaded the extension. The build puts this in front of
 * each file, those of the store too.
 */
#pragma once

#include <sqlite3ext.h>

SQLITE_EXTENSION_INIT3
