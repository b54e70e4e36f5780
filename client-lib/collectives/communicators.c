/* Keeps the table of communicators, and copies each change to the daemon's shared memory. */
#include "client-lib/collectives/communicators.h"

#include <errno.h>
#include <sys/mman.h>

#include "client-lib/base/lock.h"

/* PyTorch makes an all-to-all from a group in which a rank sends to and receives from every rank.
 */
struct exchange {
	uint32_t group;
	uint32_t sends;
	uint32_t receives;
	bool sends_to_itself;
};

/* All of it needs the lock. */
static struct {
	size_t count;
	struct shared_counts own;
	struct exchange exchanges[LIMIT_COMMUNICATORS];
	/* It is NULL until a daemon has shared memory. */
	struct shared_counts *shared;
} table;

static struct communicator_counts *find(uint64_t id)
{
	ASSERT_LOCKED();
	for (size_t i = 0; i < table.count; i++)
		if (table.own.entries[i].id == id)
			return &table.own.entries[i];
	return NULL;
}

/* Returns a new entry, or else that of the communicator which ended first, or else NULL. */
static struct communicator_counts *free_entry(void)
{
	if (table.count < LIMIT_COMMUNICATORS)
		return &table.own.entries[table.count++];
	struct communicator_counts *oldest = NULL;
	for (size_t i = 0; i < table.count; i++) {
		struct communicator_counts *counts = &table.own.entries[i];
		if (counts->ended && (!oldest || counts->change < oldest->change))
			oldest = counts;
	}
	return oldest;
}

static struct communicator_counts *find_or_add(uint64_t id)
{
	struct communicator_counts *counts = find(id);
	if (!counts && (counts = free_entry()))
		*counts = (struct communicator_counts){.id = id};
	return counts;
}

static void publish(struct communicator_counts *counts, uint64_t time_ns)
{
	counts->last_ns = time_ns;
	counts->change = ++table.own.change;
	if (!table.shared)
		return;
	struct communicator_counts *copy = &table.shared->entries[counts - table.own.entries];
	memcpy(copy, counts, offsetof(struct communicator_counts, change));
	__atomic_store_n(&copy->change, counts->change, __ATOMIC_RELEASE);
	__atomic_store_n(&table.shared->change, counts->change, __ATOMIC_RELEASE);
}

static void describe(struct communicator_counts *counts, uint32_t size, uint32_t rank)
{
	if (rank >= size)
		return;
	counts->size = size;
	counts->rank = rank;
}

bool communicators_note_created(uint64_t id, uint32_t size, uint32_t rank, uint32_t local_ranks,
				uint64_t time_ns)
{
	struct communicator_counts *counts = find_or_add(id);
	if (!counts)
		return false;
	counts->local_ranks = local_ranks + (counts->ended ? 0 : counts->local_ranks);
	counts->ended = false;
	describe(counts, size, rank);
	publish(counts, time_ns);
	return true;
}

void communicators_note_ended(uint64_t id, uint32_t size, uint32_t rank, uint64_t time_ns)
{
	struct communicator_counts *counts = find(id);
	if (!counts)
		return;
	counts->ended = true;
	describe(counts, size, rank);
	publish(counts, time_ns);
}

static bool completes_all_to_all(const struct communicator_counts *counts,
				 const struct collective_call *call, uint64_t peer)
{
	struct exchange *exchange = &table.exchanges[counts - table.own.entries];
	if (!call->group)
		return false;
	if (exchange->group != call->group)
		*exchange = (struct exchange){.group = call->group};
	if (call->operation == COLLECTIVE_SEND) {
		exchange->sends++;
		exchange->sends_to_itself |= peer == counts->rank;
	} else {
		exchange->receives++;
	}
	return exchange->sends_to_itself && exchange->sends == counts->size &&
	       exchange->receives == counts->size;
}

bool communicators_count(struct collective_call *call, uint64_t peer)
{
	struct communicator_counts *counts = find_or_add(call->communicator);
	if (!counts)
		return false;
	bool is_collective = !collective_is_point_to_point(call->operation);
	counts->calls[call->operation]++;
	counts->last_operation = call->operation;
	if (is_collective) {
		call->sequence = ++counts->issued;
	} else if (completes_all_to_all(counts, call, peer)) {
		call->sequence = ++counts->issued;
		counts->last_operation = COLLECTIVE_ALL_TO_ALL;
	}
	call->ranks = counts->size;
	call->has_no_kernel =
		counts->local_ranks > 1 || (is_collective && (counts->size == 1 || !call->bytes));
	counts->last_call_ns = call->time_ns;
	publish(counts, call->time_ns);
	return true;
}

static void unmap(struct shared_counts *shared)
{
	if (shared)
		munmap(shared, sizeof(*shared));
}

void communicators_after_fork(void)
{
	unmap(table.shared);
	table.shared = NULL;
	table.count = table.own.change = 0;
}

static void share_with(struct shared_counts *shared)
{
	lock_acquire();
	struct shared_counts *old = table.shared;
	table.shared = shared;
	memcpy(shared->entries, table.own.entries, table.count * sizeof(*shared->entries));
	__atomic_store_n(&shared->change, table.own.change, __ATOMIC_RELEASE);
	lock_release();
	unmap(old);
}

/* Copies the entry at `index`, and returns whether there is one. */
static bool read_entry(size_t index, struct communicator_counts *counts)
{
	lock_acquire();
	bool exists = index < table.count;
	if (exists)
		*counts = table.own.entries[index];
	lock_release();
	return exists;
}

int communicators_send(struct sender *sender, uint64_t *sent_change)
{
	struct shared_counts *shared = sender_take_shared_counts(sender);
	if (shared) {
		share_with(shared);
		/* The connection is new, and so may be the daemon's store. */
		*sent_change = 0;
	}
	lock_acquire();
	uint64_t change = table.own.change;
	lock_release();
	if (change == *sent_change)
		return 0;

	int rc = 0;
	struct communicator_counts counts;
	for (size_t i = 0; rc == 0 && read_entry(i, &counts); i++) {
		Kprof__Communicator message;
		communicator_counts_to_message(&counts, &message);
		if (counts.change > *sent_change)
			rc = sender_set_communicator(sender, &message);
	}
	if (rc == 0)
		*sent_change = change;
	/* The rest can wait, and must not hold back the source's losses or its goodbye. */
	return rc == -ENOBUFS ? 0 : rc;
}
