"""Marks that repeat a test, for tests of several subjects."""

import pytest

from builds import DEBIAN, conda

# In place of the fixture `build`, for a test that is too slow for every build.
OLDEST_AND_NEWEST = pytest.mark.parametrize(
    "build", [DEBIAN, pytest.param(conda("2.2.0"), marks=pytest.mark.conda)], ids=lambda build: build.name
)
BOTH_MODES = pytest.mark.parametrize("mode", ["observe", "tame"])
