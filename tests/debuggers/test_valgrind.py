"""One host for each layer runs clean under memcheck. `pytest --valgrind` runs all the hosts' tests so."""

import pytest

from builds import DEBIAN, ROOT, conda
from support.libraries import LINK_H5TAME
from support.series import holds_series

pytestmark = pytest.mark.valgrind


@pytest.mark.parametrize(
    ("build", "settings"),
    [(DEBIAN, {"log": ""}), pytest.param(conda("2.2.0"), {"budget": "64K"}, marks=pytest.mark.conda)],
    ids=["debian", "2.2.0"],
)
def test_reads_and_writes_of_many_shapes_and_filters(run, host, build, settings):
    program = host("random_appends.c", build)
    assert run(program, "1", threads=2, **settings).stdout == run(program, "1", preload=False).stdout


@pytest.mark.parametrize("settings", [{}, {"log": ""}], ids=["logged", "default"])
def test_the_queue_and_workers_across_a_fork(run, host, settings):
    run(host("inherited_writes.c"), "reads", "1", threads=2, **settings)
    assert holds_series(40000)


def test_appends_from_threads_through_the_pool(run, host):
    log = run(host("counted_appends.c"), "3", "exit").log
    assert log.per("path", "writes") == {f"/d{n}": 2500 for n in range(3)}


def test_unloading_hdf5_with_writes_pending(run, host):
    run(host("unloaded.c", link=False), host("unloaded.c", DEBIAN, "-DPLUGIN", "-shared", "-fPIC"))
    assert holds_series(20050)


def test_loading_and_unloading_hdf5_twice(run, host):
    run(host("copies.c", link=False), "reload", DEBIAN.library, DEBIAN.library, log="")


def test_the_c_api(run, tmp_path):
    program = DEBIAN.compile(ROOT / "examples/counters.c", tmp_path / "counters", *LINK_H5TAME)
    assert "50 writes of 400000 bytes" in run(program, preload=False, log="").stdout


@pytest.mark.parametrize(("mistake", "report"), [("overrun", "Invalid write"), ("leak", "definitely lost")])
def test_only_a_mistake_that_stock_does_not_make_fails(run, host, mistake, report):
    run(host("memory_errors.c", link=False), mistake, "always", log="")
    with pytest.raises(AssertionError, match=report):
        run(host("memory_errors.c", link=False), mistake, "preloaded", log="")
