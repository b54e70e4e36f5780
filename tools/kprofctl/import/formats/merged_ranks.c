/* Splits a pid into a label and a number, and derives ranks from the labels. */
#include "tools/kprofctl/import/formats/merged_ranks.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proto/util/array.h"
#include "proto/util/hash.h"

/* Returns the number that the text ends with, or VALUE_UNKNOWN, and cuts it off. */
static uint64_t cut_last_number(struct json_value *text)
{
	size_t end = text->length;
	while (text->length && isdigit((uint8_t)text->text[text->length - 1]))
		text->length--;
	return json_value_unsigned(
		(struct json_value){text->text + text->length, end - text->length}, INT32_MAX);
}

bool merged_label_parse(struct json_value pid, struct merged_label *label)
{
	size_t digits = 0;
	while (digits < pid.length && isdigit((uint8_t)pid.text[digits]))
		digits++;
	if (digits == pid.length)
		return false;
	bool tagged = rank_tag_parse(pid.text, pid.length, &label->tag);
	/* In a pid, rank0-7 is no range of ranks, but device 7 of rank 0. */
	const char *dash = memrchr(pid.text, '-', pid.length);
	if (!tagged && dash)
		tagged = rank_tag_parse(pid.text, (size_t)(dash - pid.text), &label->tag);
	const char *bracket = pid.text[0] == '[' ? memchr(pid.text, ']', pid.length) : NULL;
	if (!tagged && !bracket)
		return false;
	label->hash = bracket ? XXH3_64bits(pid.text, (size_t)(bracket - pid.text))
			      : XXH3_64bits(&label->tag, sizeof(label->tag));

	/* The last number of "rank 3" is no pid: without it the label is another. */
	struct json_value rest = pid;
	struct rank_tag rest_tag;
	label->pid = cut_last_number(&rest);
	rank_tag_parse(rest.text, rest.length, &rest_tag);
	if (label->pid == VALUE_UNKNOWN || memcmp(&rest_tag, &label->tag, sizeof(rest_tag)) != 0)
		label->pid = json_value_unsigned((struct json_value){pid.text, digits}, INT32_MAX);
	return true;
}

static int add_rank(struct merged_ranks *merged, struct spool *spool,
		    const struct merged_label *label)
{
	struct spool_process *process;
	int rc = ARRAY_RESERVE(merged->ranks, merged->capacity, merged->count + 1);
	if (rc < 0)
		return rc;
	rc = spool_process(spool, PROCESS_UNNUMBERED | (uint32_t)merged->count, &process);
	if (rc < 0)
		return rc;
	process->is_merged = true;
	process->unmerged_rank = VALUE_UNKNOWN;
	merged->ranks[merged->count++] = (struct merged_rank){*label, process};
	return 0;
}

int merged_ranks_find(struct merged_ranks *merged, struct spool *spool,
		      const struct merged_label *label, bool on_host, uint32_t *id)
{
	size_t at = merged->count;
	while (at && merged->ranks[at - 1].label.hash != label->hash)
		at--;
	int rc = at ? 0 : add_rank(merged, spool, label);
	if (rc < 0)
		return rc;
	struct spool_process *process = merged->ranks[(at ? at : merged->count) - 1].process;
	if (on_host && process->pid == VALUE_UNKNOWN)
		process->pid = label->pid;
	*id = process->id;
	return 0;
}

static uint64_t place_on(const struct merged_rank *rank, enum rank_axis axis)
{
	uint64_t place = rank->label.tag.places[axis];
	return place == VALUE_UNKNOWN ? 0 : place;
}

static uint64_t size_of_axis(const struct merged_ranks *merged, enum rank_axis axis)
{
	uint64_t size = 1;
	for (size_t i = 0; i < merged->count; i++)
		size = MAX(size, place_on(&merged->ranks[i], axis) + 1);
	return size;
}

static bool ranks_are_sound(const struct merged_ranks *merged)
{
	for (size_t i = 0; i < merged->count; i++) {
		uint64_t rank = merged->ranks[i].process->rank;
		if (rank != VALUE_UNKNOWN && rank > INT32_MAX)
			return false;
		for (size_t j = 0; rank != VALUE_UNKNOWN && j < i; j++)
			if (merged->ranks[j].process->rank == rank)
				return false;
	}
	return true;
}

void merged_ranks_number(const struct merged_ranks *merged)
{
	/* SGLang numbers its ranks stage by stage. Expert and attention groups lie within TP. */
	uint64_t stage_size = size_of_axis(merged, AXIS_TENSOR);
	uint64_t replica_size = stage_size * size_of_axis(merged, AXIS_PIPELINE);
	for (size_t i = 0; i < merged->count; i++) {
		const struct merged_rank *rank = &merged->ranks[i];
		const uint64_t *places = rank->label.tag.places;
		uint64_t number = places[AXIS_RANK];
		if (number == VALUE_UNKNOWN && (places[AXIS_TENSOR] & places[AXIS_PIPELINE] &
						places[AXIS_DATA]) != VALUE_UNKNOWN)
			number = place_on(rank, AXIS_PIPELINE) * stage_size +
				 place_on(rank, AXIS_TENSOR);
		rank->process->rank = rank->process->unmerged_rank = number;
	}
	if (ranks_are_sound(merged))
		return;
	/* Each data-parallel replica numbers its own ranks from 0. */
	for (size_t i = 0; i < merged->count; i++)
		if (merged->ranks[i].process->rank != VALUE_UNKNOWN)
			merged->ranks[i].process->rank +=
				place_on(&merged->ranks[i], AXIS_DATA) * replica_size;
	if (ranks_are_sound(merged))
		return;
	for (size_t i = 0; i < merged->count; i++)
		merged->ranks[i].process->rank = VALUE_UNKNOWN;
}

void merged_ranks_release(struct merged_ranks *merged)
{
	free(merged->ranks);
}
