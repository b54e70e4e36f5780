"""The real traces' known per-kernel results, and comparing an answer with them."""

import csv

from harness import run

JSON_TRACES = (
    "a100_graphs_triton",
    "a100_long_names",
    "a100_nccl",
    "b200_eager",
    "cpu_only",
    "h100_qwen",
    "rocm_vllm_graph",
    "v100_dlrm_8rank",
    "v100_fractional_epoch",
    "v100_resnet50_2021",
)
EXACT_FIELDS = ("count", "total_ns", "min_ns", "max_ns")
PERCENTILES = ("p50_ns", "p90_ns", "p99_ns")


def trace_path(traces, name):
    """A trace's file, or its folder if it has a file for each rank."""
    return traces / name if (traces / name).is_dir() else traces / f"{name}.json.gz"


def trace_files(traces, name):
    path = trace_path(traces, name)
    return sorted(path.iterdir()) if path.is_dir() else [path]


def demangle(name):
    return run("c++filt", "-r", name).stdout.removesuffix("\n") if name.startswith("_Z") else name


def read_expected(traces, name):
    """{demangled kernel name: {field: nanoseconds or count}}"""
    with (traces / "expected" / f"{name}.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    expected = {
        demangle(row["name"]): {field: int(row[field]) for field in EXACT_FIELDS + PERCENTILES}
        for row in rows
    }
    assert len(expected) == len(rows)
    return expected


def assert_matches(rows, expected, exact=False):
    """Checks the rows of `query`. Unless exact, a percentile may be off by 1.1% and 1 ns."""
    assert sorted(row["name"] for row in rows) == sorted(expected)
    for row in rows:
        wanted = expected[row["name"]]
        for field in EXACT_FIELDS + PERCENTILES:
            allowed = 0 if exact or field in EXACT_FIELDS else 0.011 * wanted[field] + 1
            assert abs(row[field] - wanted[field]) <= allowed, (
                f"{field} is {row[field]}, not {wanted[field]}, for {row['name']}"
            )
