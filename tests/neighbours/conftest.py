"""Gives these tests the helpers and the fixtures of tests/e2e."""

import runpy
from pathlib import Path

import pytest

E2E = Path(__file__).resolve().parents[1] / "e2e"

# This file hides the other one of its name, so an import would not find that.
_shared = runpy.run_path(str(E2E / "conftest.py"))
globals().update({name: value for name, value in _shared.items() if not name.startswith("_")})


@pytest.fixture(scope="session")
def python(tmp_path_factory):
    """A Python that has the real PyTorch, with the stand-in as its CUPTI."""
    from installation import install_torch
    from standin import cupti

    return install_torch(tmp_path_factory.mktemp("torch"), cupti())
