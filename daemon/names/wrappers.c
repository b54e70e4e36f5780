/* Lists the known wrappers, and finds the operation among their template arguments. */
#include "daemon/names/wrappers.h"

#include <ctype.h>

#include "proto/util/array.h"

static const struct wrapper wrappers[] = {
	/* PyTorch's kernels */
	{"vectorized_elementwise_kernel", "vectorized", CLASS_ELEMENTWISE},
	{"vectorized_templated_elementwise_kernel", "vectorized_templated", CLASS_ELEMENTWISE},
	{"unrolled_elementwise_kernel", "unrolled", CLASS_ELEMENTWISE},
	{"unrolled_elementwise_kernel_for_multi_outputs", "unrolled_multi", CLASS_ELEMENTWISE},
	{"elementwise_kernel", "elementwise", CLASS_ELEMENTWISE},
	{"elementwise_kernel_manual_unroll", "manual_unroll", CLASS_ELEMENTWISE},
	{"elementwise_kernel_with_index", "with_index", CLASS_ELEMENTWISE},
	{"index_elementwise_kernel", "index", CLASS_ELEMENTWISE},
	{"_scatter_gather_elementwise_kernel", "scatter_gather", CLASS_ELEMENTWISE},
	{"distribution_elementwise_grid_stride_kernel", "distribution", CLASS_ELEMENTWISE},
	{"multi_tensor_apply_kernel", "multi_tensor", CLASS_ELEMENTWISE},
	{"reduce_kernel", "reduce", CLASS_REDUCTION},
	/* PyTorch's adaptors */
	{"gpu_kernel_impl*", NULL, CLASS_OTHER},
	{"gpu_index_kernel", NULL, CLASS_OTHER},
	{"AUnaryFunctor", "AUnary", CLASS_OTHER},
	{"BUnaryFunctor", "BUnary", CLASS_OTHER},
	{"BinaryFunctor", "Binary", CLASS_OTHER},
	{"ReduceOp", NULL, CLASS_OTHER},
	{"func_wrapper_t", NULL, CLASS_OTHER},
	/* CUTLASS, alone and inside cuBLAS, cuDNN, FlashAttention and vLLM */
	{"Kernel", NULL, CLASS_OTHER},
	{"Kernel2", NULL, CLASS_OTHER},
	{"device_kernel", NULL, CLASS_OTHER},
	{"enable_sm*", NULL, CLASS_OTHER},
	/* AMD's Composable Kernel */
	{"kentry", NULL, CLASS_OTHER},
};

static const char *const element_types[] = {
	"bool",      "char",       "signed *", "unsigned *", "short",   "int",        "long",
	"long long", "float",      "float2",   "float4",     "double",  "Half",       "BFloat16",
	"Float8_*",  "complex",    "__half*",  "__nv_*",     "__hip_*", "bfloat16_t", "half_t",
	"_Float16",  "OpaqueType", "qint*",    "quint*",     NULL};

static const char *const boilerplate[] = {"Array",
					  "array",
					  "TrivialOffsetCalculator",
					  "LoadWithoutCast",
					  "StoreWithoutCast",
					  "TensorListMetadata",
					  "cublasGemv*",
					  "cublasDotParams",
					  "NullType",
					  "gfx*",
					  NULL};

static bool is_listed(struct slice name, const char *const *patterns)
{
	while (*patterns && !syntax_matches(name, *patterns))
		patterns++;
	return *patterns != NULL;
}

bool wrappers_is_value(const struct term *argument)
{
	struct slice name = argument->name;
	return name.length == 0 || isdigit((unsigned char)name.text[0]) || name.text[0] == '-' ||
	       syntax_matches(name, "true") || syntax_matches(name, "false");
}

bool wrappers_is_boilerplate(const struct term *argument)
{
	return is_listed(argument->name, boilerplate);
}

static const struct wrapper *find_wrapper(struct slice name)
{
	for (size_t i = 0; i < ARRAY_LENGTH(wrappers); i++)
		if (syntax_matches(name, wrappers[i].name))
			return &wrappers[i];
	return NULL;
}

/*
 * Finds the argument that a wrapper wraps. Its position differs between versions of a library, so
 * this takes the first that is no value, boilerplate or element type.
 */
static const char *find_content(struct slice arguments, struct term *content)
{
	struct slice item;
	while (syntax_next_item(&arguments, &item)) {
		syntax_read_argument(item, content);
		if (!wrappers_is_value(content) && !wrappers_is_boilerplate(content) &&
		    !is_listed(content->name, element_types))
			return item.text;
	}
	return NULL;
}

void wrappers_remove(const struct term *kernel, struct unwrapped *out)
{
	out->operation = *kernel;
	for (out->depth = 0; out->depth < WRAPPERS_MAX_DEPTH; out->depth++) {
		struct layer layer = {find_wrapper(out->operation.name), out->operation.arguments,
				      NULL};
		struct term content;
		if (!layer.wrapper || !(layer.content = find_content(layer.arguments, &content)))
			return;
		out->layers[out->depth] = layer;
		out->operation = content;
	}
}
