/* Takes the calls of NVTX's payload extension, with which NCCL closes some of its ranges. */
#pragma once

/* This is nvtxExtModuleInfo_t. */
struct nvtx_module;

/*
 * NVTX calls this in the library that NVTX_INJECTION64_PATH names, once for each extension in each
 * executable or shared object. It then makes the calls whose slots were left empty do nothing.
 */
__attribute__((visibility("default"))) int
InitializeInjectionNvtxExtension(const struct nvtx_module *module);
