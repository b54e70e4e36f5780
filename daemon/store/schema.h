/* The tables. They are private to this folder. */
#pragma once

#include "daemon/store/db.h"

#define SCHEMA_APPLICATION_ID 0x6b707266 /* "kprf" */
#define SCHEMA_VERSION 1
#define SCHEMA_PAGE_BYTES 4096

/* Makes the tables if the file is empty. */
int schema_create(struct db *db);
