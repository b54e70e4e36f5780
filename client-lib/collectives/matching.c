/*
 * Matches NCCL's kernels with its calls. A call knows the communicator and the bytes, and only its
 * kernel knows how long it took. They share no id, since CUPTI makes correlation ids only while it
 * traces launch calls. So a kernel takes the first waiting call that can be its own:
 *
 * 1. The call has the kernel's operation, and was made before the kernel started.
 * 2. A communicator whose last kernel was on another stream comes after the others.
 * 3. A GPU seldom idles while it has a kernel to start. So calls from after its last idle time
 *    come before older ones, which got no kernel: they failed, were captured in a graph, or their
 *    kernels' records were lost. This is how one missing kernel does not shift all later matches.
 *    The rule is not used if it would leave one of the stream's next kernels with no call.
 *
 * The calls wait in a ring. The program's threads append to it under the lock, and the sender
 * thread owns the part that it has seen:
 *
 *     ... | first ... the sender thread's ... seen | ... added | ...
 */
#include "client-lib/collectives/matching.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "client-lib/base/inherited.h"
#include "client-lib/base/lock.h"
#include "client-lib/buffer/budget.h"
#include "proto/model/stats.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"

#define MAX_CALLS 32768
#define BUDGET_DIVISOR 16
/* The GPU's clock and the host's may differ by this much. */
#define CLOCK_SLACK_NS MILLISECOND_NS
/* In a process that has shown no kernel of NCCL's, a call gets its record after this long. */
#define FIRST_KERNEL_WAIT_NS (2 * SECOND_NS)
/* Busy time is kept in slots of about a millisecond. Two idle ones in a row are an idle time. */
#define SLOT_BITS 20
#define SLOT_COUNT 8192
/* Rule 3 looks at this many kernels, and waits this long for them to come. */
#define LOOKAHEAD_KERNELS 256
#define LOOKAHEAD_NS (2 * SECOND_NS)

struct nccl_kernel {
	uint64_t start_ns;
	uint64_t duration_ns;
	uint64_t correlation;
	uint64_t stream;
	uint32_t device;
	enum collective_operation operation;
};

struct last_stream {
	uint64_t communicator;
	uint64_t stream;
};

struct matching {
	/* This needs the lock. Like `first` and `seen`, it counts up without wrapping. */
	size_t added;
	/* The sender thread changes this under the lock. */
	size_t first;
	size_t capacity;
	/*
	 * This is the last call that found no room, unless its time is 0. It needs the lock. It
	 * still gets a record, whose sequence number shows how many others did not.
	 */
	struct collective_call left_out;

	/* Only the sender thread uses these. */
	size_t seen;
	bool has_had_kernel;
	struct nccl_kernel *kernels;
	size_t kernel_count;
	size_t kernel_capacity;
	/* Slot number n was busy if element n % SLOT_COUNT holds its low bits. */
	uint32_t busy_slots[SLOT_COUNT];
	uint64_t newest_slot;
	size_t stream_count;
	struct last_stream streams[LIMIT_COMMUNICATORS];

	struct collective_call calls[];
};

/* It is made for the first call, and never freed. */
static struct matching *_Atomic matching;

static struct collective_call *call_at(struct matching *self, size_t index)
{
	return &self->calls[index % self->capacity];
}

static struct matching *new_matching(void)
{
	size_t capacity = MIN(
		budget_limit_bytes() / BUDGET_DIVISOR / sizeof(struct collective_call), MAX_CALLS);
	size_t bytes = sizeof(struct matching) + capacity * sizeof(struct collective_call);
	if (!budget_reserve(bytes))
		return NULL;
	struct matching *self = budget_malloc(bytes);
	if (!self) {
		budget_release(bytes);
		return NULL;
	}
	memset(self, 0, sizeof(*self));
	self->capacity = capacity;
	return self;
}

void matching_add_call(const struct collective_call *call)
{
	ASSERT_LOCKED();
	if (!matching)
		matching = new_matching();
	struct matching *self = matching;
	if (self && self->added - self->first < self->capacity)
		*call_at(self, self->added++) = *call;
	else if (self && call->sequence && !collective_is_point_to_point(call->operation))
		self->left_out = *call;
}

void matching_after_fork(void)
{
	inherited_keep(matching);
	matching = NULL;
}

static void note_busy(struct matching *self, uint64_t start_ns, uint64_t duration_ns)
{
	uint64_t first = start_ns >> SLOT_BITS;
	uint64_t last = (start_ns + duration_ns) >> SLOT_BITS;
	self->newest_slot = MAX(self->newest_slot, last);
	for (uint64_t slot = last; slot >= first && self->newest_slot - slot < SLOT_COUNT; slot--)
		self->busy_slots[slot % SLOT_COUNT] = (uint32_t)slot;
}

static void note_if_nccl(struct matching *self, const struct record_template *common,
			 const struct record_entry *record)
{
	const struct name *name = &common->name->name;
	struct nccl_kernel kernel = {record->start_ns, record->duration_ns, record->correlation,
				     common->stream, .device = common->device};
	/* The replay of a graph makes no calls. */
	if (common->graph == VALUE_UNKNOWN && self->kernel_count < self->capacity &&
	    collective_parse_kernel(name->text, name->length, &kernel.operation) &&
	    ARRAY_RESERVE(self->kernels, self->kernel_capacity, self->kernel_count + 1) == 0)
		self->kernels[self->kernel_count++] = kernel;
}

void matching_read_chunk(const struct chunk *chunk)
{
	struct matching *self = matching;
	for (size_t offset = 0; self && offset < chunk->length;) {
		const struct record_entry *record = (const void *)(chunk->entries + offset);
		offset += record->entry.bytes;
		const struct record_template *common =
			(const void *)(chunk->entries + record->entry.template_offset);
		if (!record->entry.template_offset || common->family != FAMILY_GPU)
			continue;
		note_busy(self, record->start_ns, record->duration_ns);
		if (common->name->name.kind == KPROF__KIND__KIND_KERNEL)
			note_if_nccl(self, common, record);
	}
}

/* Returns when the last idle time between the two times began, or 0 if none is known. */
static uint64_t last_idle_ns(const struct matching *self, uint64_t from_ns, uint64_t until_ns)
{
	bool next_is_idle = false;
	for (uint64_t slot = until_ns >> SLOT_BITS;
	     slot > from_ns >> SLOT_BITS && self->newest_slot - slot < SLOT_COUNT; slot--) {
		bool is_idle = self->busy_slots[slot % SLOT_COUNT] != (uint32_t)slot;
		if (is_idle && next_is_idle)
			return slot << SLOT_BITS;
		next_is_idle = is_idle;
	}
	return 0;
}

static struct last_stream *find_stream(struct matching *self, uint64_t communicator)
{
	for (size_t i = 0; i < MIN(self->stream_count, LIMIT_COMMUNICATORS); i++)
		if (self->streams[i].communicator == communicator)
			return &self->streams[i];
	return NULL;
}

static void note_stream(struct matching *self, uint64_t communicator, uint64_t stream)
{
	struct last_stream *last = find_stream(self, communicator);
	if (!last)
		last = &self->streams[self->stream_count++ % LIMIT_COMMUNICATORS];
	*last = (struct last_stream){communicator, stream};
}

static bool shares_kernel(const struct collective_call *a, const struct collective_call *b)
{
	return a->group && a->group == b->group && a->communicator == b->communicator &&
	       collective_kernel_of(a->operation) == collective_kernel_of(b->operation);
}

/* The calls that one record stands for. */
struct joined_calls {
	struct collective_call sum;
	uint64_t count;
	uint64_t received_bytes;
};

static void join(struct joined_calls *joined, const struct collective_call *call)
{
	struct collective_call *sum = &joined->sum;
	if (joined->count++ == 0) {
		*sum = *call;
		sum->bytes = 0;
	}
	uint64_t *bytes =
		call->operation == COLLECTIVE_RECV ? &joined->received_bytes : &sum->bytes;
	*bytes = stats_sum(*bytes, call->bytes);
	sum->sequence = MAX(sum->sequence, call->sequence);
	sum->is_sent |= call->is_sent;
	if (call->operation != sum->operation)
		sum->operation = COLLECTIVE_SEND_RECV;
}

/* `kernel` is NULL if it is not known. A record that finds no room is left out. */
static void send_record(struct sender *sender, const struct joined_calls *joined,
			const struct nccl_kernel *kernel)
{
	struct collective_call call = joined->sum;
	call.bytes = MAX(call.bytes, joined->received_bytes);
	uint64_t calls = joined->count;
	if (call.sequence && call.ranks && collective_is_point_to_point(call.operation)) {
		call.operation = COLLECTIVE_ALL_TO_ALL;
		call.bytes = joined->sum.bytes / call.ranks;
		calls = 1;
	}
	char communicator[17];
	snprintf(communicator, sizeof(communicator), COMMUNICATOR_FORMAT, call.communicator);
	const char *operation = collective_operation_name(call.operation);
	struct name name = {KPROF__KIND__KIND_COLLECTIVE, (uint32_t)strlen(operation), operation,
			    .category = communicator};

	uint64_t values[COLUMN_COUNT];
	memset(values, 0xff, sizeof(values));
	values[COLUMN_BYTES] = call.bytes;
	values[COLUMN_START] = kernel ? kernel->start_ns : call.time_ns;
	values[COLUMN_DURATION] = kernel ? kernel->duration_ns : 0;
	if (kernel) {
		values[COLUMN_DEVICE] = kernel->device;
		values[COLUMN_STREAM] = kernel->stream;
	}
	struct kprof_metric metrics[3] = {{COLLECTIVE_CALLS, (double)calls}};
	size_t count = 1;
	if (call.ranks)
		metrics[count++] = (struct kprof_metric){COLLECTIVE_RANKS, call.ranks};
	if (call.sequence)
		metrics[count++] =
			(struct kprof_metric){COLLECTIVE_SEQUENCE, (double)call.sequence};
	sender_add_measured(sender, &name, &shape_none, values, metrics, count);
}

/* Another thread's calls may lie between those of one group, but not this many. */
#define MAX_GROUP_GAP 64

/*
 * Sends the record of the call at `index`, unless it has one. A kernel also serves the later calls
 * of the group. With no kernel, only a group's sends and receives are joined.
 */
static void send_call(struct matching *self, struct sender *sender, size_t index,
		      const struct nccl_kernel *kernel)
{
	struct collective_call *call = call_at(self, index);
	if (call->is_sent && !kernel)
		return;
	struct joined_calls joined = {0};
	join(&joined, call);
	call->is_sent = true;
	call->is_done = kernel != NULL;
	bool joins = call->group && (kernel || collective_is_point_to_point(call->operation));
	for (size_t i = index + 1; joins && i < self->seen && i - index <= MAX_GROUP_GAP; i++) {
		struct collective_call *other = call_at(self, i);
		if (other->group == call->group)
			index = i;
		if (other->is_done || !shares_kernel(call, other))
			continue;
		join(&joined, other);
		other->is_sent = true;
		other->is_done = kernel != NULL;
	}
	if (!joined.sum.is_sent)
		send_record(sender, &joined, kernel);
}

static void give_up(struct matching *self, struct sender *sender, size_t index)
{
	send_call(self, sender, index, NULL);
	call_at(self, index)->is_done = true;
}

static bool is_of_other_stream(struct matching *self, const struct collective_call *call,
			       uint64_t stream)
{
	const struct last_stream *last = find_stream(self, call->communicator);
	return last && last->stream != stream;
}

/* How well a call fits a kernel is a sum of these, for rules 2 and 3. */
enum fit {
	FIT_OTHER_STREAM_AFTER_IDLE = 1,
	FIT_NO_STREAM_YET = 2,
	FIT_SAME_STREAM = 3,
	FIT_AFTER_IDLE = 4,
};

static int fit_of(struct matching *self, const struct collective_call *call,
		  const struct nccl_kernel *kernel, uint64_t idle_ns)
{
	if (call->is_done ||
	    (kernel->operation != COLLECTIVE_GENERIC &&
	     collective_kernel_of(kernel->operation) != collective_kernel_of(call->operation)))
		return -1;
	bool is_after_idle = call->time_ns >= idle_ns && call->time_ns <= kernel->start_ns;
	const struct last_stream *last = find_stream(self, call->communicator);
	if (last && last->stream != kernel->stream)
		return is_after_idle ? FIT_OTHER_STREAM_AFTER_IDLE : 0;
	return (last ? FIT_SAME_STREAM : FIT_NO_STREAM_YET) + (is_after_idle ? FIT_AFTER_IDLE : 0);
}

/* Returns whether a call that may be of the stream has been waiting since before that time. */
static bool has_call_before(struct matching *self, size_t from, uint64_t stream, uint64_t time_ns)
{
	for (size_t i = from; i < self->seen && call_at(self, i)->time_ns < time_ns; i++)
		if (!call_at(self, i)->is_done &&
		    !is_of_other_stream(self, call_at(self, i), stream))
			return true;
	return false;
}

/*
 * Returns whether the calls since `idle_ns` are enough for the kernel at `index` and for the next
 * ones on its stream.
 */
static bool has_enough_calls(struct matching *self, size_t from, size_t index, uint64_t idle_ns)
{
	uint64_t stream = self->kernels[index].stream;
	size_t spare[COLLECTIVE_OPERATION_COUNT] = {0};
	for (size_t i = index; i < MIN(self->kernel_count, index + LOOKAHEAD_KERNELS); i++) {
		const struct nccl_kernel *kernel = &self->kernels[i];
		if (kernel->stream != stream || kernel->operation == COLLECTIVE_GENERIC)
			continue;
		for (; from < self->seen &&
		       call_at(self, from)->time_ns <= kernel->start_ns + CLOCK_SLACK_NS;
		     from++) {
			const struct collective_call *call = call_at(self, from);
			spare[collective_kernel_of(call->operation)] +=
				!call->is_done && call->time_ns >= idle_ns &&
				!is_of_other_stream(self, call, stream);
		}
		size_t *count = &spare[collective_kernel_of(kernel->operation)];
		if (*count == 0)
			return false;
		--*count;
	}
	return true;
}

/* No call before `from` is waiting. For rule 3, the GPU was last idle at `idle_ns`, unless that is
 * 0. */
static void match_kernel(struct matching *self, struct sender *sender, size_t from,
			 const struct nccl_kernel *kernel, uint64_t idle_ns)
{
	int best_fit = -1;
	size_t best = 0;
	for (size_t i = from; i < self->seen && best_fit < FIT_AFTER_IDLE + FIT_SAME_STREAM &&
			      call_at(self, i)->time_ns <= kernel->start_ns + CLOCK_SLACK_NS;
	     i++) {
		int fit = fit_of(self, call_at(self, i), kernel, idle_ns);
		if (fit > best_fit) {
			best_fit = fit;
			best = i;
		}
	}
	if (best_fit < 0)
		return;

	/* A communicator's kernels run in the order of its calls, so its earlier calls got none. */
	const struct collective_call *chosen = call_at(self, best);
	for (size_t i = from; i < best; i++) {
		const struct collective_call *call = call_at(self, i);
		bool is_overtaken = call->communicator == chosen->communicator ||
				    (best_fit >= FIT_AFTER_IDLE && call->time_ns < idle_ns &&
				     !is_of_other_stream(self, call, kernel->stream));
		if (!call->is_done && shares_kernel(call, chosen))
			best = i;
		else if (!call->is_done && is_overtaken &&
			 (!call->group || call->group != chosen->group))
			give_up(self, sender, i);
	}
	note_stream(self, chosen->communicator, kernel->stream);
	send_call(self, sender, best, kernel);
}

/* Correlation ids, where there are any, give the order of the launches exactly. */
static int compare_kernels(const void *left, const void *right)
{
	const struct nccl_kernel *a = left;
	const struct nccl_kernel *b = right;
	if (a->correlation != b->correlation)
		return a->correlation < b->correlation ? -1 : 1;
	return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

/* Returns whether the kernels that follow the one at `index` are still to come, and may be awaited.
 */
static bool may_look_further(const struct matching *self, size_t index, enum seal seal)
{
	return seal == SEAL_PLAIN && self->kernel_count - index < LOOKAHEAD_KERNELS &&
	       self->seen - self->first < self->capacity / 8 &&
	       clock_wall_ns() < self->kernels[index].start_ns + LOOKAHEAD_NS;
}

static void match_kernels(struct matching *self, struct sender *sender, enum seal seal)
{
	if (!self->kernel_count)
		return;
	self->has_had_kernel = true;
	qsort(self->kernels, self->kernel_count, sizeof(*self->kernels), compare_kernels);
	size_t from = self->first, done = 0;
	for (; done < self->kernel_count; done++) {
		while (from < self->seen && call_at(self, from)->is_done)
			from++;
		if (from == self->seen)
			continue;
		const struct nccl_kernel *kernel = &self->kernels[done];
		uint64_t idle_ns =
			last_idle_ns(self, call_at(self, from)->time_ns, kernel->start_ns);
		if (has_call_before(self, from, kernel->stream, idle_ns)) {
			if (!has_enough_calls(self, from, done, idle_ns))
				idle_ns = 0;
			else if (may_look_further(self, done, seal))
				break;
		}
		match_kernel(self, sender, from, kernel, idle_ns);
	}
	self->kernel_count -= done;
	memmove(self->kernels, self->kernels + done, self->kernel_count * sizeof(*self->kernels));
}

/* A call that is sent early goes on waiting, or else its kernel would be given to the next call. */
static void send_overdue(struct matching *self, struct sender *sender, enum seal seal)
{
	uint64_t now_ns = clock_wall_ns();
	for (size_t i = self->first; i < self->seen; i++) {
		const struct collective_call *call = call_at(self, i);
		if (call->is_done)
			continue;
		if (seal == SEAL_GOODBYE || self->seen - i > self->capacity / 4)
			give_up(self, sender, i);
		else if (!self->has_had_kernel &&
			 (seal == SEAL_FLUSH || call->time_ns + FIRST_KERNEL_WAIT_NS < now_ns))
			send_call(self, sender, i, NULL);
	}
}

/* Moves the waiting calls together at the end of the sender thread's part, and frees the rest. */
static void free_done_calls(struct matching *self)
{
	size_t first = self->seen;
	for (size_t i = self->seen; i-- > self->first;)
		if (!call_at(self, i)->is_done)
			*call_at(self, --first) = *call_at(self, i);
	lock_acquire();
	self->first = first;
	lock_release();
}

void matching_send(struct sender *sender, enum seal seal)
{
	struct matching *self = matching;
	if (!self)
		return;
	size_t first_new = self->seen;
	lock_acquire();
	self->seen = self->added;
	struct joined_calls left_out = {self->left_out, .count = 1};
	self->left_out.time_ns = 0;
	lock_release();
	if (left_out.sum.time_ns)
		send_record(sender, &left_out, NULL);
	for (size_t i = first_new; i < self->seen; i++)
		if (call_at(self, i)->has_no_kernel)
			give_up(self, sender, i);
	match_kernels(self, sender, seal);
	send_overdue(self, sender, seal);
	free_done_calls(self);
}
