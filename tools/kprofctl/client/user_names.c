/* Keeps a hash table of the names that getpwuid has given. */
#include "tools/kprofctl/client/user_names.h"

#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/hash.h"

struct user {
	uint32_t uid;
	UT_hash_handle hh;
	char name[];
};

static struct user *users;

const char *user_name(uint32_t uid)
{
	struct user *user;
	HASH_FIND(hh, users, &uid, sizeof(uid), user);
	if (user)
		return user->name;
	char number[16];
	snprintf(number, sizeof(number), "%" PRIu32, uid);
	const struct passwd *entry = getpwuid(uid);
	const char *name = entry ? entry->pw_name : number;
	size_t bytes = strlen(name) + 1;
	user = calloc(1, sizeof(*user) + bytes);
	if (!user)
		return NULL;
	user->uid = uid;
	memcpy(user->name, name, bytes);
	HASH_ADD(hh, users, uid, sizeof(uid), user);
	if (HASH_ADDED(user))
		return user->name;
	free(user);
	return NULL;
}
