"""Names and classes, over every kernel of the real traces."""

# Sanitizers: address

import csv
from collections import namedtuple

import pytest
from harness import PROGRAMS, run

Kernel = namedtuple("Kernel", "kind short base name")

# Model-labelled. The first fragment that a name contains gives its class.
LABELS = {
    "triton_poi_": "elementwise",
    "elementwise_kernel": "elementwise",
    "at::native::reduce_kernel": "reduction",
    "softmax_warp": "reduction",
    "cudnn::bn_": "reduction",
    "rms_norm": "reduction",
    "nccl": "communication",
    "all_reduce": "communication",
    "fmha": "attention",
    "flash_fwd": "attention",
    "attention": "attention",
    "fbgemm_gpu::permute": "other",
    "embedding_codegen": "other",
    "reshape_and_cache": "other",
    "scudnn": "conv",
    "implicit_gemm": "conv",
    "cutlass_cudnn": "conv",
    "winograd": "conv",
    "convolve": "conv",
    "sgemm": "gemm",
    "xmma_gemm": "gemm",
    "s1688gemm": "gemm",
    "nvjet": "gemm",
    "Cijk_": "gemm",
}


@pytest.fixture
def kernels_by_trace(traces):
    described = {}
    for path in sorted((traces / "expected").glob("*.csv")):
        with path.open() as file:
            names = "".join(row["name"] + "\n" for row in csv.DictReader(file))
        lines = run(PROGRAMS / "describe_names", input=names).stdout.splitlines()
        described[path.stem] = [Kernel(*line.split("\t")) for line in lines]
    assert sum(map(len, described.values())) > 400
    return described


@pytest.fixture
def kernels(kernels_by_trace):
    return [kernel for kernels in kernels_by_trace.values() for kernel in kernels]


def test_no_two_kernels_of_a_trace_share_a_short_name(kernels_by_trace):
    for trace, kernels in kernels_by_trace.items():
        shorts = [kernel.short for kernel in kernels]
        assert {short for short in shorts if shorts.count(short) > 1} == set(), trace


def test_every_name_is_demangled(kernels):
    assert [kernel.name for kernel in kernels if kernel.name.startswith("_Z")] == []


def test_short_names_lead_with_the_operation_and_not_its_wrapper(kernels):
    wrappers = ("void", "at::", "Kernel", "kentry", "gpu_", "vectorized_el", "elementwise", "{")
    assert [kernel.short for kernel in kernels if kernel.short.startswith(wrappers)] == []


def test_base_names_have_no_arguments(kernels):
    for kernel in kernels:
        base = kernel.base.replace("(anonymous namespace)", "").replace("<unnamed>", "")
        assert base and not set(base) & set(" <>(),"), kernel


def test_families_of_kernels_are_in_their_class(kernels):
    seen = set()
    for kernel in kernels:
        name = kernel.name if "cutlass" in kernel.base else kernel.base
        if fragment := next((fragment for fragment in LABELS if fragment in name), None):
            assert kernel.kind == LABELS[fragment], kernel
            seen.add(fragment)
    assert seen == set(LABELS)
