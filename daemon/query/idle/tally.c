/* Keeps a hash table with an entry for each cause, detail, range and call that has idle time. */
#include "daemon/query/idle/tally.h"

#include <errno.h>

/* A program may put a counter in the names of its ranges. Later names are left out. */
#define MAX_NAMED_ENTRIES 10000

struct tally_entry {
	struct tally_key key;
	uint64_t idle_ns;
	uint64_t in_steps_ns;
	char *range;
	char *call;
	UT_hash_handle hh;
};

static int copy_name(void *context, const struct stored_name *name)
{
	char **copy = context;
	*copy = strdup(name->name);
	return *copy ? 1 : -ENOMEM;
}

static int read_name(struct answer *answer, int64_t id, char **copy)
{
	int rc = id ? snapshot_each_name(answer->snapshot, id, copy_name, copy) : 0;
	return rc < 0 || !*copy ? rc : catalog_count_memory(&answer->catalog, strlen(*copy));
}

static int add_entry(struct tally *tally, struct answer *answer, struct tally_key key,
		     struct tally_entry **out)
{
	int rc = CATALOG_ADD_ENTRY(&answer->catalog, tally->entries, key, &key, sizeof(key), out);
	if (rc == 0)
		rc = read_name(answer, key.range, &(*out)->range);
	return rc < 0 ? rc : read_name(answer, key.call, &(*out)->call);
}

int tally_add(struct tally *tally, struct answer *answer, struct tally_key key, uint64_t idle_ns,
	      uint64_t in_steps_ns)
{
	if (idle_ns == 0)
		return 0;
	struct tally_entry *entry;
	HASH_FIND(hh, tally->entries, &key, sizeof(key), entry);
	if (!entry && HASH_COUNT(tally->entries) >= MAX_NAMED_ENTRIES) {
		key.range = key.call = 0;
		HASH_FIND(hh, tally->entries, &key, sizeof(key), entry);
	}
	int rc = entry ? 0 : add_entry(tally, answer, key, &entry);
	if (rc < 0)
		return rc;
	entry->idle_ns = stats_sum(entry->idle_ns, idle_ns);
	entry->in_steps_ns = stats_sum(entry->in_steps_ns, in_steps_ns);
	return 0;
}

int tally_send(const struct tally *tally, struct replies *replies)
{
	Kprof__IdleSteps steps = KPROF__IDLE_STEPS__INIT;
	steps.count = tally->steps;
	steps.total_ns = tally->step_ns;
	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.idle_steps = &steps;
	int rc = replies_add(replies, &reply);

	Kprof__IdlePart part = KPROF__IDLE_PART__INIT;
	reply.idle_steps = NULL;
	reply.n_idle_parts = 1;
	reply.idle_parts = (Kprof__IdlePart *[]){&part};
	for (const struct tally_entry *entry = tally->entries; rc == 0 && entry;
	     entry = entry->hh.next) {
		part.cause = entry->key.cause;
		part.detail = entry->key.detail;
		part.idle_ns = entry->idle_ns;
		part.in_steps_ns = entry->in_steps_ns;
		part.range = entry->range;
		part.call = entry->call;
		rc = replies_add(replies, &reply);
	}
	return rc;
}

static void entry_free(struct tally_entry *entry)
{
	free(entry->range);
	free(entry->call);
	free(entry);
}

void tally_release(struct tally *tally)
{
	HASH_RELEASE(tally->entries, entry_free);
}
