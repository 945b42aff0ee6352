import sys

import pytest


@pytest.fixture(scope="session", autouse=True)
def ray():
    """The `ray` module. Every test in this directory is skipped without it."""
    if sys.version_info[:2] == (3, 15):
        pytest.skip("Ray has no build for Python 3.15; use 3.14")
    return pytest.importorskip("ray")
