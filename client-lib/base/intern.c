/* A hash table of texts, to which any thread can add without a lock. */
#include "client-lib/base/intern.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/hash.h"

#define BUCKETS 4096
#define MAX_BYTES (16U << 20)

struct interned {
	struct interned *next;
	char text[];
};

/* The lists only grow, and only at the head, so a fork or a reader can come at any moment. */
static struct interned *_Atomic buckets[BUCKETS];
static atomic_size_t total_bytes;

static const char *find(const struct interned *entry, const char *text)
{
	while (entry && strcmp(entry->text, text) != 0)
		entry = entry->next;
	return entry ? entry->text : NULL;
}

static const char *add(struct interned *_Atomic *bucket, const char *text, size_t length)
{
	size_t bytes = sizeof(struct interned) + length + 1;
	struct interned *entry = total_bytes + bytes <= MAX_BYTES ? malloc(bytes) : NULL;
	if (!entry)
		return NULL;
	memcpy(entry->text, text, length + 1);
	entry->next = *bucket;
	do {
		const char *added_meanwhile = find(entry->next, text);
		if (added_meanwhile) {
			free(entry);
			return added_meanwhile;
		}
	} while (!atomic_compare_exchange_weak(bucket, &entry->next, entry));
	total_bytes += bytes;
	return entry->text;
}

const char *intern_text(const char *text)
{
	size_t length = strlen(text);
	struct interned *_Atomic *bucket = &buckets[XXH3_64bits(text, length) % BUCKETS];
	const char *known = find(*bucket, text);
	if (known)
		return known;
	int program_errno = errno;
	known = add(bucket, text, length);
	errno = program_errno;
	return known;
}
