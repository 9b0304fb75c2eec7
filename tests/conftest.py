import functools
import json
import subprocess
from pathlib import Path

import pytest

from builds import DEBIAN, conda, environment
from logs import Log

HOSTS = Path(__file__).parent / "hosts"
CONDA_VERSIONS = ["1.10.1", "1.12.2", "1.14.6", "2.2.0"]


def pytest_addoption(parser):
    parser.addoption("--conda", action="store_true", help="also test conda-forge's builds of HDF5")


def pytest_configure(config):
    config.addinivalue_line("markers", "conda: needs one of conda-forge's builds")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("conda"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("conda")])
        items[:] = [item for item in items if not item.get_closest_marker("conda")]


@pytest.fixture(
    params=[DEBIAN, *(pytest.param(conda(version), marks=pytest.mark.conda) for version in CONDA_VERSIONS)],
    ids=lambda build: build.name,
)
def build(request):
    return request.param


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    """Compiles a program of tests/hosts, once for each build and set of flags."""

    @functools.cache
    def compiled(source, build=DEBIAN, *flags, link=True):
        return build.compile(HOSTS / source, tmp_path_factory.mktemp("host") / Path(source).stem, *flags, link=link)

    return compiled


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in the test's folder, preloaded and with a fresh log unless told otherwise.

    Gives the completed process, with the log as `log`. It must end with `status` unless that is None, and leave
    stderr empty unless it is `noisy`.
    """
    monkeypatch.chdir(tmp_path)

    def run(*command, preload=True, status=0, noisy=False, **settings):
        log = tmp_path / "log.jsonl"
        log.unlink(missing_ok=True)
        env = environment(preload, **{"log": log} | settings)
        result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
        assert status in (None, result.returncode) and (noisy or not result.stderr), result.stderr
        result.log = Log(json.loads(line) for line in log.read_text().splitlines()) if log.exists() else None
        return result

    return run
