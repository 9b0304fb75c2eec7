"""A panic at any point in any layer neither reaches the program nor loses a write in silence."""

import subprocess
from collections import Counter

import pytest

from builds import ROOT, environment
from support.logs import read_log
from support.series import holds_series

LAYERS = ["attach", "chunks", "dispatch", "filters", "handlers", "hdf5", "settings", "state", "stats", "sys"]


@pytest.fixture(scope="module")
def run_with_panic(host):
    """Runs the host under the build that `make test` makes with the feature inject-panics."""
    program = host("every_layer.c")

    def run(folder, request):
        variables = environment(False, log="log.jsonl", threads=1)
        variables |= {"LD_PRELOAD": str(ROOT / "target/debug/libh5tame.so"), "INJECT_PANIC": request}
        (folder / "log.jsonl").unlink(missing_ok=True)
        return subprocess.run([program], cwd=folder, env=variables, capture_output=True, text=True, timeout=60)

    return run


@pytest.fixture(scope="module")
def points(run_with_panic, tmp_path_factory):
    result = run_with_panic(tmp_path_factory.mktemp("points"), "list")
    assert (result.returncode, result.stdout) == (0, "")
    return Counter(result.stderr.splitlines())


@pytest.mark.parametrize("layer", LAYERS)
def test_a_panic_leaves_the_data_right_or_is_reported(run_with_panic, points, tmp_path, layer):
    own = {point: count for point, count in points.items() if point.startswith(f"src/{layer}/")}
    outcomes = Counter()
    for request in sorted({f"{point} {n}" for point, count in own.items() for n in (count // 2 + 1, count)}):
        result = run_with_panic(tmp_path, request)
        said = result.stderr.replace("injected\n", "")
        # A loss that no call could tell of shows in the exit status.
        assert result.returncode in ([0, 1] if said else [0]) and "wrong" not in result.stdout, (request, result)
        if said:
            assert all(line.startswith("h5tame: could not store") for line in said.splitlines()), (request, said)
        else:
            assert not result.stdout, f"{request}: a call failed without a reason"
            assert all(holds_series(6000, name, tmp_path / "a.h5") for name in ["gzip", "plain", "converted"]), request
        outcomes["reported" if said else "survived" if result.stderr else "not reached"] += 1
    assert outcomes["survived"] + outcomes["reported"] > 0


def test_after_a_panic_files_are_only_counted_and_the_log_says_why(run_with_panic, points, tmp_path):
    point = next(point for point in points if point.startswith("src/filters/codec.rs"))
    assert "injected" in run_with_panic(tmp_path, f"{point} 1").stderr
    log = read_log(tmp_path / "log.jsonl")
    [finding] = log.of("finding", code="internal_fault")
    assert point in finding["message"] and "fault" in log.of("file")[-1]["passed_through"]
    assert log.per("path", "writes")["/plain"] == 552
