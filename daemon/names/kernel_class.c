/* Finds a kernel's class by splitting its name into words and looking for known ones. */
#include "daemon/names/kernel_class.h"

#include <ctype.h>
#include <errno.h>
#include <stdint.h>
#include <string.h>

#include "daemon/names/class_patterns.h"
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
	/* Busy rollups of release 0.1.0 were made without this rule. Later classes need no mark.
	 */
	bool is_later;
	const char *patterns;
} rules[] = {
	/* Inductor's prefix says what a kernel is; the rest lists the operations around it. */
	{CLASS_ELEMENTWISE, .patterns = "_triton_poi_ _triton_for_"},
	{CLASS_REDUCTION, .patterns = "_triton_red_ _triton_per_"},
	{CLASS_COMMUNICATION,
	 .patterns = "_nccl _rccl _msccl _nvshmem _rocshmem _cross_device_reduce_ "
		     "_all_reduce_ allreduce _all_gather_ allgather _reduce_scatter_ "
		     "_all_to_all alltoall _deep_ep_ _userbuffers_"},
	/* CUB's scans are compiled into the namespaces of the libraries below. */
	{CLASS_REDUCTION, .patterns = "_device_scan_", .is_later = true},
	/* SGLang's kernels that order tokens before and after DeepEP stay on one GPU. */
	{CLASS_OTHER, .patterns = "_deepep_permute_ _deepep_post_reorder_ _deepep_compute_",
	 .is_later = true},
	/* Expert parallelism: DeepEP, pplx, MoRI, TensorRT-LLM and FlashInfer. */
	{CLASS_COMMUNICATION,
	 .patterns = "_dpsk_ep_ _deepep_ _hybrid_ep_ _nixl_ep_ _uccl_ _pplx_ _mori_ "
		     "_internode_dispatch_ _internode_combine_ _internode_ll_ "
		     "_intranode_dispatch_ _intranode_combine_ _intranode_barrier_ "
		     "_notify_dispatch_ _cached_notify_ _ep_dispatch_ _ep_combine_ "
		     "_moe_comm_ _a_2_a_ _all_2_all",
	 .is_later = true},
	/* NVSHMEM's collectives, PyTorch's symmetric memory, and other custom collectives. */
	{CLASS_COMMUNICATION,
	 .patterns = "_on_stream_kernel_ _symmetric_memory_ _symm_mem_ _multimem_ "
		     "_put_signal_ _wait_signal_ _barrier_kernel_ _barrier_all_ "
		     "_quick_reduce_ _quickreduce_ _ar_fusion_ _mnnvl_ _lamport_ "
		     "userbuffers_ reducescatter _send_recv_ sendrecv _rdma_ _ibgda_ _nvls_",
	 .is_later = true},
	/* Kernels that maintain caches or route to experts have words of the classes below. */
	{CLASS_OTHER,
	 .patterns = "_and_cache_ _finalize_matmul_ _routing_ _sort _embedding_backward_ "
		     "_embedding_codegen_ _moe_align_ _moe_sorting_ _moe_permute_ _moe_unpermute_ "
		     "_ep_scatter_ _ep_gather_ _expand_input_rows_ _finalize_kernel_"},
	{CLASS_ELEMENTWISE, .patterns = "_rotary_ _rope_"},
	{CLASS_ATTENTION, .patterns =
				  "attention _attn_ fmha _flash_ _sdpa_ _mha_ _mla_ _paged_kv_ "
				  "_batch_prefill_ _batch_decode_ _single_prefill_ _single_decode_ "
				  "_merge_states_ _xqa_ _delta_rule_ _fwd_grouped_kernel_stage_"},
	{CLASS_REDUCTION,
	 .patterns = "softmax _soft_max_ _norm_ _rmsnorm _layernorm _batchnorm _groupnorm "
		     "_bn_fw_tr_ _bn_bw_ _moments_"},
	{CLASS_ELEMENTWISE, .patterns = "_bn_fw_inf_ _scale_packed_tensor_ _op_generic_tensor_"},
	{CLASS_OTHER, .patterns = "pool"},
	/* This precedes gemm, since many convolutions are implicit gemms. It has cuDNN's helpers.
	 */
	{CLASS_CONV,
	 .patterns = "_conv_ convol _dconv_ _fprop_ _dgrad_ _wgrad_ winograd scudnn hcudnn "
		     "_cask_cudnn_ _cutlass_cudnn_ "
		     "_implicit_gemm_ _igemm_fwd_ _igemm_bwd_ _igemm_wrw_ _im_2_col _col_2_im "
		     "_im_2_d_2_col _nchw_to_nhwc_ _nhwc_to_nchw_ _fft_2_d_ _depthwise_"},
	{CLASS_GEMM,
	 .patterns = "gemm gemv matmul _mat_mul_ _mm_ _bmm_ _addmm_ _baddbmm_ _nvjet_ _cijk_ "
		     "_split_kreduce_ _split_k_ _wv_split _marlin_ _machete_ "
		     "_fused_moe_kernel_ _fmoe_ _flatmm_ _mfma_moe_ _moe_wna_16_ _mega_moe_"},
	{CLASS_REDUCTION,
	 .patterns = "reduc _sum_ _mean_ _argmax_ _argmin_ _arg_max_ _scan_ _cumsum_ _dot_ "
		     "_topk_ _top_k_ _histogram_ _nll_ _cross_entropy_"},
	{CLASS_ELEMENTWISE,
	 .patterns =
		 "elementwise _element_wise_ pointwise axpy _add_ _mul_ _scale_ _scal_ "
		 "_fill_ _copy_ _cast_ _convert_ _quant_ _quantiz _dequant _dropout_ relu_ _gelu "
		 "_silu_ _swiglu_ _sigmoid_ _tanh_ _activation_ _adam _sgd_ _optimizer_"},
};

/* These fit no class, but are known not to be communication, unless a word of transfer is there. */
static const char local_patterns[] =
	"embedding _permute_ _transpose_ _gather_ _scatter_ _index _cat_array_ _concat_ "
	"_bucketize_ _jagged_ _sampl _upsample_ _cub_ _thrust_ _at_native_ _triton_0_ "
	"_kv_cache_ _expert_ _experts_ _fft_ _compute_ _reorder_ _fused_gate_";
static const char transfer_patterns[] =
	"_send_ _recv_ _exchange_ _dispatch_ _combine_ _peer_ _remote_ _p_2_p_";

static bool starts_word(const char *text, size_t i, size_t length)
{
	unsigned char before = i > 0 ? (unsigned char)text[i - 1] : 0;
	unsigned char after = i + 1 < length ? (unsigned char)text[i + 1] : 0;
	unsigned char c = (unsigned char)text[i];
	if (!isalnum(before) || !isdigit(before) != !isdigit(c))
		return true;
	return isupper(c) && (islower(before) || islower(after));
}

/* Returns whether the name is one of FBGEMM's. */
static bool split_into_words(struct slice name, char words[WORDS_BYTES])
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
	bool of_fbgemm = strstr(words, "_fbgemm_") != NULL;
	for (char *word = words; (word = strstr(word, "_fbgemm_"));)
		memset(word, '_', strlen("_fbgemm_"));
	return of_fbgemm;
}

/* A name's words, and which pairs of neighbouring characters they may have. */
struct words {
	char text[WORDS_BYTES];
	size_t length;
	uint64_t pairs[64];
};

static void note_pairs(struct words *words)
{
	words->length = strlen(words->text);
	memset(words->pairs, 0, sizeof(words->pairs));
	for (const char *pair = words->text; pair[1]; pair++)
		words->pairs[pair[0] & 63] |= UINT64_C(1) << (pair[1] & 63);
}

/* There are hundreds of patterns, and most lack a pair early on, which spares the search. */
static bool has_pattern(const struct words *words, const char *patterns)
{
	while (*patterns) {
		const char *end = patterns + 1;
		while (*end && *end != ' ' && words->pairs[end[-1] & 63] >> (*end & 63) & 1)
			end++;
		if (*end && *end != ' ')
			end = strchrnul(end, ' ');
		else if (memmem(words->text, words->length, patterns, (size_t)(end - patterns)))
			return true;
		patterns = end + (*end == ' ');
	}
	return false;
}

static int apply_rules(const char *name, bool with_later_rules)
{
	struct term function;
	struct unwrapped kernel;
	syntax_read_function(name, &function);
	wrappers_remove(&function, &kernel);
	if (kernel.depth > 0 && kernel.layers[0].wrapper->class != CLASS_OTHER)
		return kernel.layers[0].wrapper->class;

	/* Arguments and parameters are not read: they name the types of unrelated operations. */
	struct words words;
	bool of_fbgemm = split_into_words(kernel.operation.path, words.text);
	note_pairs(&words);
	for (size_t i = 0; i < ARRAY_LENGTH(rules); i++)
		if ((with_later_rules || !rules[i].is_later) &&
		    has_pattern(&words, rules[i].patterns))
			return (int)rules[i].class;
	bool is_local =
		has_pattern(&words, local_patterns) && !has_pattern(&words, transfer_patterns);
	return of_fbgemm || is_local ? CLASS_OTHER : -ENOENT;
}

int kernel_class_find(const char *patterns, const char *name)
{
	int class = class_patterns_match(patterns, name);
	return class >= 0 ? class : apply_rules(name, true);
}

enum kernel_class kernel_class_of(const char *patterns, const char *name)
{
	int class = kernel_class_find(patterns, name);
	return class >= 0 ? (enum kernel_class) class : CLASS_OTHER;
}

bool kernel_was_communication_in_first_release(const char *name)
{
	return apply_rules(name, false) == CLASS_COMMUNICATION;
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
