"""The benchmarks that tests/bench/run starts."""
