"""Workers of multiprocessing, concurrent.futures and Dask give the right results, and each leaves a log."""

import json
import sys
from pathlib import Path

import pytest

HOSTS = Path(__file__).parent / "hosts"
POOLS = [f"{kind} {method}" for kind in ("Pool", "executor") for method in ("fork", "spawn", "forkserver")]


@pytest.mark.parametrize("pool", [*POOLS, "dask"])
def test_each_worker_logs_all_of_its_work(run, pool):
    result = run(sys.executable, HOSTS / "pools.py", *pool.split(), noisy=pool == "dask")
    sums, workers = zip(*json.loads(result.stdout), strict=True)
    assert list(sums) == [sum(range(50)) * sum(range(40)) + 2000 * number for number in range(4)]
    assert "h5tame" not in result.stderr
    for number, pid in enumerate(workers):
        assert result.log.of("process", pid=pid)
        variable = result.log.of("dataset", pid=pid, file=f"part{number}.nc", path="/v")
        assert variable.total("writes") == variable.total("gathered_writes") == 40
