"""Where the files are that tests of several subjects use."""

from builds import ROOT

SHARED_HOSTS = ROOT / "tests/support/hosts"
FIXTURES = ROOT / "tests/fixtures"
