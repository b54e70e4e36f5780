/* Tests which spellings of kernel names count as the same kernel. */
#include <string.h>

#include "proto/util/array.h"
#include "proto/util/text_buffer.h"
#include "tests/unit/unit.h"
#include "tools/kprofctl/analysis/diff/name_forms.h"

static const struct {
	bool alike;
	const char *first;
	const char *second;
} spellings[] = {
	{true, "add_one(float const*, float*, int)", "add_one(const float *, float *, int)"},
	{true, "void f<4, std::array<char*, 3ul> >(int, std::array<char*, 3ul>)",
	 "void f<(int)4, std::array<char *, (unsigned long)3>>(int, T2)"},
	{true, "void (anonymous namespace)::f<-2, true, false>(int)",
	 "void <unnamed>::f<(int)-2, (bool)1, (bool)0>(int)"},
	{true,
	 "void f<g<float>(B&, float)::{lambda()#3}::operator()() const::{lambda(int)#1}>(int)",
	 "void f<void g<float>(B &, T1)::[lambda() (instance 3)]::operator ()() "
	 "const::[lambda(int) (instance 1)]>(int)"},
	{true, "f((anonymous namespace)::P<2u>, void (*)(int))",
	 "f(<unnamed>::P<(unsigned int)2>, void (*)(int))"},
	{false, "f(float*)", "f(double*)"},
	{false, "void f<4>(int)", "void f<(int)8>(int)"},
	{false, "void f<true>(int)", "void f<(bool)0>(int)"},
	{false, "void f<g()::{lambda()#1}>()", "void f<g()::[lambda() (instance 2)]>()"},
	{false, "step(1)", "step(2)"},
	{false, "constant", "ant"},
	{false, "f<((((", "g<(instance "},
};

START_TEST(only_spellings_of_one_kernel_have_one_neutral_form)
{
	struct buffer first = {0};
	struct buffer second = {0};
	name_forms_neutral(&first, spellings[_i].first);
	name_forms_neutral(&second, spellings[_i].second);
	bool alike = strcmp(text_finish(&first), text_finish(&second)) == 0;
	ck_assert_msg(alike == spellings[_i].alike, "%s and %s", first.data, second.data);
	buffer_release(&first);
	buffer_release(&second);
}
END_TEST

static const struct {
	const char *name;
	const char *family;
	uint64_t number;
} families[] = {
	{"triton_poi_fused_add_0", "triton_poi_fused_add", 1},
	{"fusion.12", "fusion", 13},
	{"fused_3(float*)", "fused(float*)", 4},
	{"fusion", "fusion", 0},
	{"sgemm_128x64", "sgemm_128x64", 0},
	{"gemm_align4", "gemm_align4", 0},
	{"f<tile_64>", "f<tile_64>", 0},
	{"_1", "_1", 0},
	{"", "", 0},
	{"hash_12345678901234567890", "hash_12345678901234567890", 0},
};

START_TEST(a_family_lacks_only_a_generated_number)
{
	struct buffer family = {0};
	ck_assert_uint_eq(name_forms_family(&family, families[_i].name), families[_i].number);
	ck_assert_str_eq(text_finish(&family), families[_i].family);
	buffer_release(&family);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, only_spellings_of_one_kernel_have_one_neutral_form, 0,
			    ARRAY_LENGTH(spellings));
	tcase_add_loop_test(tests, a_family_lacks_only_a_generated_number, 0,
			    ARRAY_LENGTH(families));
}
