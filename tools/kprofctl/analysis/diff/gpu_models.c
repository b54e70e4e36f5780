/* Compares the GPU models of two runs, or else the makers that their kernels' names give away. */
#include "tools/kprofctl/analysis/diff/gpu_models.h"

#include <string.h>

#include "proto/util/array.h"
#include "proto/util/text_buffer.h"

/* The names of these libraries' kernels start so, and they run on one maker's GPUs alone. */
static const struct {
	const char *start;
	const char *maker;
} library_kernels[] = {
	{"Cijk_", "AMD"},      {"void ck::", "AMD"},  {"void ck_tile::", "AMD"},
	{"MIOpen", "AMD"},     {"rccl", "AMD"},       {"volta_", "NVIDIA"},
	{"turing_", "NVIDIA"}, {"ampere_", "NVIDIA"}, {"sm80_", "NVIDIA"},
	{"sm90_", "NVIDIA"},   {"nvjet_", "NVIDIA"},  {"void cudnn::", "NVIDIA"},
};

static const char *model_of(const struct group *group)
{
	return group->message->gpu ? group->message->gpu->name : NULL;
}

/* Appends the known GPU models, each once and sorted by name. */
static void describe_models(struct buffer *out, const struct groups *gpus)
{
	for (const char *last = "", *next; true; last = next) {
		next = NULL;
		for (size_t i = 0; i < gpus->count; i++) {
			const char *model = model_of(&gpus->items[i]);
			if (model && strcmp(model, last) > 0 && (!next || strcmp(model, next) < 0))
				next = model;
		}
		if (!next)
			return;
		text_append_format(out, "%s%s", out->length ? " and " : "", next);
	}
}

/* Returns NULL unless the kernels point to exactly one maker. */
static const char *maker_of(const struct groups *kernels)
{
	const char *maker = NULL;
	for (size_t i = 0; i < kernels->count; i++) {
		const char *name = kernels->items[i].message->kernel->name;
		for (size_t j = 0; j < ARRAY_LENGTH(library_kernels); j++) {
			const char *start = library_kernels[j].start;
			if (strncmp(name, start, strlen(start)) != 0)
				continue;
			if (maker && strcmp(maker, library_kernels[j].maker) != 0)
				return NULL;
			maker = library_kernels[j].maker;
		}
	}
	return maker;
}

bool gpu_models_differ(const struct diff_sides *sides, struct buffer *sentence)
{
	struct buffer models[SIDE_COUNT] = {0};
	const char *makers[SIDE_COUNT];
	bool both_known = true;
	for (int side = 0; side < SIDE_COUNT; side++) {
		describe_models(&models[side], &sides->gpus[side]);
		makers[side] = maker_of(&sides->kernels[side]);
		both_known &= models[side].length > 0;
		if (!models[side].length && makers[side])
			text_append_format(&models[side], "an %s GPU (going by its kernels)",
					   makers[side]);
	}
	const char *base = text_finish(&models[SIDE_BASE]);
	const char *new = text_finish(&models[SIDE_NEW]);
	bool differ = both_known ? strcmp(base, new) != 0
				 : makers[SIDE_BASE] && makers[SIDE_NEW] &&
					   strcmp(makers[SIDE_BASE], makers[SIDE_NEW]) != 0;
	if (differ)
		text_append_format(sentence,
				   "The GPU models differ: the base ran on %s, the new run on %s.",
				   base, new);
	for (int side = 0; side < SIDE_COUNT; side++) {
		sentence->failed |= models[side].failed;
		buffer_release(&models[side]);
	}
	return differ;
}
