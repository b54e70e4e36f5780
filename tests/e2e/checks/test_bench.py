"""The benchmarks still run, and their own checks pass. No figure is judged."""

# Sanitizers: none

from harness import BUILD, ROOT, environment, run

ROWS = ["Daemon", "Disk", "Library", "One host range", "Busy node", "Burst", "All kernels'"]
ROWS += ["One kernel", "Import", "Fleet", "`query --by shape`", "`query` over", "An empty"]


def bench(*arguments, **options):
    env = environment(KPROF_BUILD=BUILD)
    return run(ROOT / "tests/bench/run", "--no-setup", *arguments, env=env, **options)


def test_a_quick_run_fills_both_tables(traces):
    _, costs, growths = bench("--quick", "--traces", traces, timeout=600).stdout.split("\n\n")
    assert [row for row in ROWS if f"\n| {row}" not in costs] == []
    assert "| Import | file size |" in growths


def test_wrong_usage_is_explained(traces):
    assert "KPROF_TEST_TRACES" in bench(status=2).stderr
    assert "fast is not one of daemon, disk" in bench("--traces", traces, "fast", status=2).stderr
