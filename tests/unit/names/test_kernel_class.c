/* Tests which class a kernel gets from its name. */
#include <errno.h>

#include "daemon/names/kernel_class.h"
#include "proto/util/array.h"
#include "tests/unit/unit.h"

static const struct {
	const char *class, *name;
} kernels[] = {
	{"gemm", "ampere_bf16_s16816gemm_bf16_128x128_ldg8_f2f_tn"},
	{"gemm", "nvjet_hsh_128x256_64x4_2x1_v_bz_coopA_NTN"},
	{"gemm", "Cijk_Ailk_Bljk_HHS_BH_MT128x128x32"},
	{"gemm", "void cutlass::device_kernel<vllm::enable_sm90_or_later<cutlass::gemm::kernel::"
		 "GemmUniversal<int> > >(P)"},
	{"gemm", "triton_tem_fused_addmm_3"},
	{"gemm", "void fbgemm_gpu::fp8_gemv<1>(int)"},
	{"conv", "sm90_xmma_fprop_implicit_gemm_bf16bf16"},
	{"conv", "void at::native::conv_depthwise2d_forward_kernel<3, float>(int)"},
	{"conv", "miopenSp3AsmConv_v30_3_1_gfx9_fp32_f2x3_stride1"},
	{"conv", "igemm_wrw_gtcx3_nhwc_fp16"},
	{"attention", "void flash::flash_bwd_dq_dk_dv_loop_seqk_parallel_kernel<T, true>(P)"},
	{"attention", "fmha_cutlassF_f16_aligned_64x64_rf_sm80(Params)"},
	{"attention", "void vllm::paged_attention_v2_reduce_kernel<float, 128>(float*)"},
	{"attention", "cudnn_generated_fort_native_sdpa_sm90_flash_fprop_wgmma_f16"},
	{"attention", "void flashinfer::BatchPrefillWithPagedKVCacheKernel<T>(P)"},
	{"communication", "ncclKernel_AllReduce_RING_LL_Sum_float(ncclDevComm*)"},
	{"communication", "ncclDevKernel_Generic(ncclDevKernelArgsStorage<4096ul>)"},
	{"communication", "void vllm::cross_device_reduce_1stage<__nv_bfloat16, 8>(RankData*)"},
	{"communication", "void rcclGenericKernel<1, false>(ncclDevComm*)"},
	{"communication", "void dpsk::ep::internode::dispatch_ll<true, 3, 10, 7168>(void*)"},
	{"communication", "void deep_ep::intranode::combine<__nv_bfloat16, 8>(int4*)"},
	{"communication", "void hybrid_ep::dispatch_kernel<128, 8>(hybrid_ep::DispatchArgs)"},
	{"communication", "void barrier_on_stream_kernel_threadgroup<(threadgroup_t)1>(int, int)"},
	{"communication", "nvshmemi_proxy_quiet_entrypoint()"},
	{"communication", "void mscclpp::collective::allreduceAllPairs<0, float>(float*)"},
	{"communication", "void tensorrt_llm::kernels::moe_comm::moeA2ADispatchKernel<P, 8>(int*)"},
	{"communication",
	 "void flashinfer::trtllm_allreduce_fusion::allreduce_fusion_kernel_oneshot_lamport<1>(P)"},
	{"communication",
	 "void (anonymous namespace)::two_shot_all_reduce_kernel_inplace<c10::BFloat16, 16, 2>(int)"},
	{"communication", "c10d::symmetric_memory::put_signal_kernel(unsigned int**, int)"},
	{"communication", "void ring_scatter_rdma(int)"},
	{"other", "deepep_permute_triton_kernel"},
	{"other", "deepep_post_reorder_triton_kernel"},
	{"gemm", "fused_moe_kernel"},
	{"attention", "void flash::flash_fwd_splitkv_mla_combine_kernel<float>(P)"},
	{"reduction", "void cdpsk::ep::CUB_200500::DeviceScanKernel<int>(int)"},
	{"other", "void vllm::moe::moe_align_block_size_kernel<int>(int*)"},
	{"reduction", "void at::native::reduce_kernel<512, 1, ReduceOp<float, AddOps> >(R)"},
	{"reduction", "void at::native::vectorized_layer_norm_kernel<float, float>(int)"},
	{"reduction", "void at::native::cunn_SoftMaxForward<4, float>(float*)"},
	{"reduction", "triton_red_fused_convolution_backward_2"},
	{"reduction", "void reduce_1Block_kernel<float, cublasGemvTensor<float> >(GemmParams)"},
	{"reduction", "MIOpenBatchNormFwdTrainSpatial"},
	{"elementwise", "void saxpy<float>(int, float, float const*, float*)"},
	{"elementwise", "void vectorized_elementwise_kernel<4, sum_gemm_functor<float> >(int)"},
	{"elementwise", "triton_poi_fused_convolution_relu_0"},
	{"elementwise", "convert_rows"},
	{"elementwise", "void vllm::act_and_mul_kernel<c10::Half>(c10::Half*)"},
	{"other", "void fbgemm_gpu::permute_2D_lengths_kernel<int>(int)"},
	{"other", "void vllm::reshape_and_cache_flash_kernel<float>(float*)"},
	{"other", "void cudnn::pooling_fw_4d_kernel<float>(cudnnTensorStruct)"},
	{"other", "command_summary"},
	{"other", ""},
};

START_TEST(a_kernel_is_classed_by_its_own_name)
{
	ck_assert_str_eq(kernel_class_name(kernel_class_of(NULL, kernels[_i].name)),
			 kernels[_i].class);
}

START_TEST(a_name_that_hints_at_a_transfer_is_not_taken_for_local)
{
	ck_assert_int_eq(kernel_class_find(NULL, "compute_expert_offsets"), CLASS_OTHER);
	ck_assert_int_eq(kernel_class_find(NULL, "moe::expert_dispatch_kernel(int)"), -ENOENT);
	ck_assert_int_eq(kernel_class_find(NULL, "send_tokens_to_experts"), -ENOENT);
}

START_TEST(only_class_names_parse)
{
	for (int i = 0; i < CLASS_COUNT; i++)
		ck_assert_int_eq(kernel_class_parse(kernel_class_name(i)), i);
	ck_assert_int_eq(kernel_class_parse("gem"), -EINVAL);
	ck_assert_int_eq(kernel_class_parse(""), -EINVAL);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_kernel_is_classed_by_its_own_name, 0, ARRAY_LENGTH(kernels));
	tcase_add_test(tests, a_name_that_hints_at_a_transfer_is_not_taken_for_local);
	tcase_add_test(tests, only_class_names_parse);
}
