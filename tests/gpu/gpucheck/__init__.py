"""The checks on a real GPU that tests/gpu/run starts."""
