/*
 * Keeps lists of members, and encodes and decodes summaries. Numbers are varints:
 *
 *     the head      the span, the user, the losses by cause, 16 bytes for each member, a checksum
 *     the entries   for each its kind, its name, the length of its rollup and the rollup; a
 * checksum
 */
#include "daemon/store/format/summary.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/array.h"

/* Returns the place of the first member whose source is not below this one. */
static size_t place_of(const struct members *members, int64_t source)
{
	size_t low = 0;
	for (size_t high = members->count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (members->items[middle].source < source)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool members_have(const struct members *members, int64_t source)
{
	size_t place = place_of(members, source);
	return place < members->count && members->items[place].source == source;
}

int members_add(struct members *members, const struct member *items, size_t count)
{
	if (count == 0)
		return 0;
	if (ARRAY_RESERVE(members->items, members->capacity, members->count + count) < 0)
		return -ENOMEM;
	/* Later sources have higher ids, so only a short tail has to move aside and merge back. */
	struct member *out = members->items + place_of(members, items[0].source);
	const struct member *tail_end = members->items + members->count + count;
	const struct member *tail =
		memmove(out + count, out, (size_t)(tail_end - out - count) * sizeof(*out));
	for (const struct member *end = items + count; items < end || tail < tail_end;) {
		bool from_tail = items == end || (tail < tail_end && tail->source <= items->source);
		if (from_tail && items < end && tail->source == items->source)
			items++;
		*out++ = from_tail ? *tail++ : *items++;
	}
	members->count = (size_t)(out - members->items);
	return 0;
}

void members_release(struct members *members)
{
	free(members->items);
	*members = (struct members){0};
}

int summary_head_encode(const struct summary_head *head, struct buffer *out)
{
	buffer_clear(out);
	buffer_append_varint(out, head->span.from_ns);
	buffer_append_varint(out, head->span.until_ns);
	buffer_append_varint(out, head->uid);
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
		buffer_append_varint(out, head->losses[cause]);
	buffer_append(out, head->members.items, head->members.count * sizeof(struct member));
	return rollup_seal(out);
}

int summary_head_decode(struct cursor in, struct summary_head *head)
{
	*head = (struct summary_head){0};
	if (rollup_unseal(&in) < 0)
		return -EBADMSG;
	head->span.from_ns = cursor_varint(&in);
	head->span.until_ns = cursor_varint(&in);
	head->uid = (uint32_t)cursor_varint(&in);
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
		head->losses[cause] = cursor_varint(&in);
	size_t count = in.remaining / sizeof(struct member);
	if (in.failed || count == 0 || in.remaining % sizeof(struct member))
		return -EBADMSG;
	struct member *items = malloc(in.remaining);
	if (!items)
		return -ENOMEM;
	head->members = (struct members){memcpy(items, in.data, in.remaining), count, count};
	return 0;
}

void summary_entry_append(struct buffer *out, const struct summary_entry *entry)
{
	buffer_append_varint(out, entry->kind);
	buffer_append_varint(out, (uint64_t)entry->name);
	buffer_append_varint(out, entry->encoded.remaining);
	buffer_append(out, entry->encoded.data, entry->encoded.remaining);
}

bool summary_entry_take(struct cursor *in, struct summary_entry *entry)
{
	uint64_t kind = cursor_varint(in);
	int64_t name = (int64_t)cursor_varint(in);
	size_t bytes = cursor_varint(in);
	*entry = (struct summary_entry){
		(Kprof__Kind)kind, name, {.data = cursor_take(in, bytes), .remaining = bytes}};
	return !in->failed && kind < KIND_COUNT;
}
