/* Finds a kernel's class by splitting its name into words and looking for known ones. */
#include "daemon/names/kernel_class.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "daemon/names/wrappers.h"
#include "proto/util/array.h"

#define WORDS_BYTES 1024

static const char *const class_names[CLASS_COUNT] = {
	[CLASS_GEMM] = "gemm",           [CLASS_CONV] = "conv",
	[CLASS_ATTENTION] = "attention", [CLASS_COMMUNICATION] = "communication",
	[CLASS_REDUCTION] = "reduction", [CLASS_ELEMENTWISE] = "elementwise",
	[CLASS_OTHER] = "other",
};

/*
 * The first rule that has a matching pattern decides. Patterns are separated by spaces, and are
 * looked for in the name's words: `ns::MaxPool2d` reads `_ns_max_pool_2_d_`.
 */
static const struct rule {
	enum kernel_class class;
	const char *patterns;
} rules[] = {
	/* Inductor's prefix says what a kernel is; the rest lists the operations around it. */
	{CLASS_ELEMENTWISE, "_triton_poi_ _triton_for_"},
	{CLASS_REDUCTION, "_triton_red_ _triton_per_"},
	{CLASS_COMMUNICATION, "_nccl _rccl _msccl _nvshmem _rocshmem _cross_device_reduce_ "
			      "_all_reduce_ allreduce _all_gather_ allgather _reduce_scatter_ "
			      "_all_to_all alltoall _deep_ep_ _userbuffers_"},
	/* Kernels that maintain caches or route to experts have words of the classes below. */
	{CLASS_OTHER, "_and_cache_ _finalize_matmul_ _routing_ _sort _embedding_backward_ "
		      "_embedding_codegen_"},
	{CLASS_ELEMENTWISE, "_rotary_ _rope_"},
	{CLASS_ATTENTION, "attention _attn_ fmha _flash_ _sdpa_ _mha_ _mla_ _paged_kv_ "
			  "_batch_prefill_ _batch_decode_ _single_prefill_ _single_decode_ "
			  "_merge_states_"},
	{CLASS_REDUCTION, "softmax _soft_max_ _norm_ _rmsnorm _layernorm _batchnorm _groupnorm "
			  "_bn_fw_tr_ _bn_bw_ _moments_"},
	{CLASS_ELEMENTWISE, "_bn_fw_inf_ _scale_packed_tensor_ _op_generic_tensor_"},
	{CLASS_OTHER, "pool"},
	/* This precedes gemm, since many convolutions are implicit gemms. It has cuDNN's helpers.
	 */
	{CLASS_CONV, "_conv_ convol _dconv_ _fprop_ _dgrad_ _wgrad_ winograd scudnn hcudnn "
		     "_cask_cudnn_ _cutlass_cudnn_ "
		     "_implicit_gemm_ _igemm_fwd_ _igemm_bwd_ _igemm_wrw_ _im_2_col _col_2_im "
		     "_im_2_d_2_col _nchw_to_nhwc_ _nhwc_to_nchw_ _fft_2_d_ _depthwise_"},
	{CLASS_GEMM, "gemm gemv matmul _mat_mul_ _mm_ _bmm_ _addmm_ _baddbmm_ _nvjet_ _cijk_ "
		     "_split_kreduce_ _split_k_ _wv_split _marlin_ _machete_"},
	{CLASS_REDUCTION, "reduc _sum_ _mean_ _argmax_ _argmin_ _arg_max_ _scan_ _cumsum_ _dot_ "
			  "_topk_ _top_k_ _histogram_ _nll_ _cross_entropy_"},
	{CLASS_ELEMENTWISE,
	 "elementwise _element_wise_ pointwise axpy _add_ _mul_ _scale_ _scal_ "
	 "_fill_ _copy_ _cast_ _convert_ _quant_ _quantiz _dequant _dropout_ relu_ _gelu "
	 "_silu_ _swiglu_ _sigmoid_ _tanh_ _activation_ _adam _sgd_"},
};

static bool starts_word(const char *text, size_t i, size_t length)
{
	unsigned char before = i > 0 ? (unsigned char)text[i - 1] : 0;
	unsigned char after = i + 1 < length ? (unsigned char)text[i + 1] : 0;
	unsigned char c = (unsigned char)text[i];
	if (!isalnum(before) || !isdigit(before) != !isdigit(c))
		return true;
	return isupper(c) && (islower(before) || islower(after));
}

static void split_into_words(struct slice name, char words[WORDS_BYTES])
{
	size_t length = 0;
	for (size_t i = 0; i < name.length && length + 4 <= WORDS_BYTES; i++) {
		unsigned char c = (unsigned char)name.text[i];
		if (!isalnum(c))
			continue;
		if (starts_word(name.text, i, name.length))
			words[length++] = '_';
		words[length++] = (char)tolower(c);
	}
	words[length++] = '_';
	words[length] = '\0';

	/* Despite its name, most of FBGEMM's kernels are not matrix products. */
	for (char *word = words; (word = strstr(word, "_fbgemm_"));)
		memset(word, '_', strlen("_fbgemm_"));
}

static bool has_pattern(const char *words, const char *patterns)
{
	size_t words_length = strlen(words);
	while (*patterns) {
		size_t length = strcspn(patterns, " ");
		if (memmem(words, words_length, patterns, length))
			return true;
		patterns += length + (patterns[length] == ' ');
	}
	return false;
}

enum kernel_class kernel_class_of(const char *name)
{
	struct term function;
	struct unwrapped kernel;
	syntax_read_function(name, &function);
	wrappers_remove(&function, &kernel);
	if (kernel.depth > 0 && kernel.layers[0].wrapper->class != CLASS_OTHER)
		return kernel.layers[0].wrapper->class;

	/* Arguments and parameters are not read: they name the types of unrelated operations. */
	char words[WORDS_BYTES];
	split_into_words(kernel.operation.path, words);
	for (size_t i = 0; i < ARRAY_LENGTH(rules); i++)
		if (has_pattern(words, rules[i].patterns))
			return rules[i].class;
	return CLASS_OTHER;
}

const char *kernel_class_name(enum kernel_class class)
{
	return class_names[class];
}

int kernel_class_parse(const char *text)
{
	for (int i = 0; i < CLASS_COUNT; i++)
		if (strcmp(text, class_names[i]) == 0)
			return i;
	return -EINVAL;
}
