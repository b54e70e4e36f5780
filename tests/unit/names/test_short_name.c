/* Tests the short names that tables show for kernels. */
#include <stdlib.h>

#include "daemon/names/kernel_class.h"
#include "daemon/names/short_name.h"
#include "proto/util/array.h"
#include "proto/util/text.h"
#include "proto/wire/limits.h"
#include "tests/unit/unit.h"

static const struct {
	const char *name, *brief, *base;
} functions[] = {
	{"void saxpy<float>(int, float, float const*, float*)", "saxpy", "saxpy"},
	{"void saxpy<double>(int, double*)", "saxpy<double>", "saxpy"},
	{"void a::b::tile<float, float, 8u, 8u, (a::Mode)2, c10::Half const*>(a::P<int>)",
	 "tile<float,8,8,2,Half>", "a::b::tile"},
	{"void <unnamed>::tile<float, (int)-8, (bool)1>(T1 *)", "tile<float,-8,true>",
	 "<unnamed>::tile"},
	{"(anonymous namespace)::step(int)", "step", "(anonymous namespace)::step"},
	{"void ns::(anonymous namespace)::step<1>(int)", "step<1>",
	 "ns::(anonymous namespace)::step"},
	{"physics::kernel(float*)", "physics::kernel", "physics::kernel"},
	{"step(int) [clone .kd]", "step", "step"},
	{"void step[abi:cxx11]<2>(int)", "step<2>", "step"},
	{"std::enable_if<((8)>(0))&&((8)<(9)), void>::type ns::step<8>(int)", "step<8>",
	 "ns::step"},
	{"std::enable_if<(8)<(9), void>::type ns::step<8>(int)", "step<8>", "ns::step"},
	{"std::enable_if<T2>(int)0&&ns::has<T1>::value, void>::type ns::step<float, (int)8>(T1 *)",
	 "step<float,8>", "ns::step"},
	{"void cutlass::device_kernel<ns::dense::GemmKernel>(ns::dense::GemmKernel::Params)",
	 "dense::GemmKernel", "cutlass::device_kernel"},
	{"ns::sparse::kernel_impl(int)", "sparse::kernel_impl", "ns::sparse::kernel_impl"},
	{"void deep_ep::internode::combine<4>(int)", "internode::combine<4>",
	 "deep_ep::internode::combine"},
	{"bool ns::operator< <int>(A, A)", "operator<<int>", "ns::operator<"},
	{"ns::operator<<(A, A)", "operator<<", "ns::operator<<"},
	{"void each<ns::A::operator>(A)::{lambda(int)#1}, 2>(int)", "each<operator><int>,2>",
	 "each"},
	{"void each<main::{lambda(int)#2}>(main::{lambda(int)#2})", "each<main<int>#2>", "each"},
	{"void cut::off<long, std::pair<int, ", "off<long,pair<int>>", "cut::off"},
	{"void at::native::vectorized_elementwise_kernel<4, at::native::FillFunctor<long>, "
	 "std::array<char*, 1ul> >(int, at::native::FillFunctor<long>, std::array<char*, 1ul>)",
	 "FillFunctor<long> [vectorized<4>]", "at::native::vectorized_elementwise_kernel"},
	{"void elementwise_kernel<128, 2, gpu_kernel_impl<BinaryFunctor<c10::Half, c10::Half, "
	 "bool, MulFunctor<float> > >(It&)::{lambda(int)#1}>(int)",
	 "MulFunctor [elementwise<128,2> Binary<Half,bool>]", "elementwise_kernel"},
	{"void reduce_kernel<512, 1, ReduceOp<int, func_wrapper_t<int, max_functor<int>::"
	 "operator()(It&)::{lambda(int, int)#1}>, unsigned int> >(R)",
	 "max_functor<int> [reduce<512,1>]", "reduce_kernel"},
	{"void unrolled_elementwise_kernel<erf_cuda(It&)::{lambda()#2}::operator()() const::"
	 "{lambda(double)#1}>(int)",
	 "erf_cuda<double> [unrolled]", "unrolled_elementwise_kernel"},
	{"void unrolled_elementwise_kernel<void erf_cuda(It &)::[lambda() (instance 2)]::"
	 "operator ()() const::[lambda(double) (instance 1)]>(int)",
	 "erf_cuda<double> [unrolled]", "unrolled_elementwise_kernel"},
	{"void reduce_kernel<float, 256>(float*)", "reduce_kernel<float,256>", "reduce_kernel"},
	{"void cutlass::Kernel2<cutlass_80_sgemm>(cutlass_80_sgemm::Params)", "cutlass_80_sgemm",
	 "cutlass::Kernel2"},
};

static void expect(const char *name, const char *brief, const char *base)
{
	char *actual_brief = short_name(name), *actual_base = base_name(name);
	ck_assert_str_eq(actual_brief, brief);
	ck_assert_str_eq(actual_base, base);
	free(actual_brief);
	free(actual_base);
}

START_TEST(a_function_is_shortened_to_what_tells_it_apart)
{
	expect(functions[_i].name, functions[_i].brief, functions[_i].base);
}

static const char *const free_texts[] = {"",
					 "i",
					 "Memcpy HtoD (Pageable -> Device)",
					 "Memset (Device)",
					 "(other)",
					 "aten::mul",
					 "my kernel(v2)",
					 "layer(3) forward",
					 "a < b",
					 "load <disk>",
					 "if x<3 then copy",
					 ")>}]",
					 "_Z9cut"};

START_TEST(text_that_is_not_a_function_stays_whole)
{
	expect(free_texts[_i], free_texts[_i], free_texts[_i]);
}

static char *repeat(const char *start, const char *piece, size_t bytes)
{
	char *text = malloc(bytes + 1);
	ck_assert_ptr_nonnull(text);
	char *end = stpcpy(text, start);
	while ((size_t)(end - text) + strlen(piece) <= bytes)
		end = stpcpy(end, piece);
	return text;
}

static void expect_sound_names(const char *name)
{
	char *brief = short_name(name), *base = base_name(name);
	char *valid = text_from_bytes(brief, strlen(brief));
	ck_assert_str_eq(brief, valid);
	ck_assert_uint_le(strlen(brief), SHORT_NAME_MAX_BYTES);
	ck_assert_int_eq(*brief != '\0', *name != '\0');
	ck_assert_ptr_nonnull(memmem(name, strlen(name), base, strlen(base)));
	ck_assert_int_lt(kernel_class_of(NULL, name), CLASS_COUNT);
	free(valid);
	free(base);
	free(brief);
}

START_TEST(a_long_name_is_cut_between_characters)
{
	char *name = repeat(&"xxxx"[_i], "\xf0\x9f\x99\x82", 200);
	expect_sound_names(name);
	free(name);
}

START_TEST(long_names_that_differ_at_the_end_stay_apart)
{
	char *name = repeat("", "x", SHORT_NAME_MAX_BYTES + 1);
	char *first = short_name(name);
	name[SHORT_NAME_MAX_BYTES] = 'y';
	char *second = short_name(name);
	ck_assert_str_ne(first, second);
	ck_assert_mem_eq(first, name, 80);
	name[SHORT_NAME_MAX_BYTES] = '\0';
	expect(name, name, name);
	free(second);
	free(first);
	free(name);
}

static const char *const pieces[] = {
	"<",        ">",         "(",
	")",        "[",         "{",
	"::",       " ",         ",",
	"a<",       "int,",      "Kernel<",
	"operator", "operator<", "(bool)",
	"{lambda(", "(int)",     "void ",
	" const",   "*",         "-",
	"f(x)::",   "1",         "\xc3\xa9",
	"array,",   "[lambda()", "(anonymous namespace)",
};

/* Quadratic time would run into the test's timeout, and recursion into the end of the stack. */
START_TEST(the_longest_names_take_linear_time)
{
	char *name = repeat(_i % 2 ? "void Kernel<f<" : "", pieces[_i / 2], LIMIT_NAME_BYTES);
	expect_sound_names(name);
	free(name);
}

START_TEST(any_mix_of_brackets_is_safe)
{
	uint64_t seed = 1;
	int rounds = unit_is_quick() ? 1000 : 5000;
	for (int round = 0; round < rounds; round++) {
		char name[1024], *end = stpcpy(name, round % 2 ? "void f<" : "");
		for (uint64_t left = unit_random(&seed) % 24; left > 0; left--)
			end = stpcpy(end, pieces[unit_random(&seed) % ARRAY_LENGTH(pieces)]);
		char *exact = strdup(name); /* so that a sanitizer sees a read past the end */
		expect_sound_names(exact);
		free(exact);
	}
}

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_function_is_shortened_to_what_tells_it_apart, 0,
			    ARRAY_LENGTH(functions));
	tcase_add_loop_test(tests, text_that_is_not_a_function_stays_whole, 0,
			    ARRAY_LENGTH(free_texts));
	tcase_add_loop_test(tests, a_long_name_is_cut_between_characters, 0, 4);
	tcase_add_test(tests, long_names_that_differ_at_the_end_stay_apart);
	tcase_add_loop_test(tests, the_longest_names_take_linear_time, 0, 2 * ARRAY_LENGTH(pieces));
	tcase_add_test(tests, any_mix_of_brackets_is_safe);
}
