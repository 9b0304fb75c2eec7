"""An old-style group that grows huge is converted to the new style, and holds the same links."""

import shutil
import signal
import subprocess

import pytest


def conversions(result):
    return [(finding["file"], finding["path"]) for finding in result.log.of("finding", code="group_converted")]


@pytest.mark.parametrize(("how", "path"), [("plain", "/group"), ("path", "/group"), ("root", "/")])
def test_a_group_near_the_cliff_is_converted_and_holds_the_same_links(run, host, build, how, path):
    program = host("big_group.c", build)
    stock = run(program, how, "0", "5000", preload=False).stdout
    shutil.move("a.h5", "stock.h5")
    result = run(program, how, "0", "5000")
    assert stock.startswith("old") and result.stdout == stock.replace("old", "new")
    assert conversions(result) == [("a.h5", path)]
    listings = [subprocess.check_output(["h5ls", "-r", name]) for name in ("stock.h5", "a.h5")]
    assert listings[0] == listings[1]


@pytest.mark.parametrize(
    ("how", "count", "settings"),
    [
        ("plain", 2000, {}),
        ("callback", 5000, {}),
        ("plain", 5000, {"groups": "keep"}),
        ("plain", 5000, {"mode": "observe"}),
    ],
)
def test_other_groups_keep_their_style(run, host, how, count, settings):
    result = run(host("big_group.c"), how, "0", str(count), **settings)
    assert result.stdout == f"old {count}\n" and not result.log.of("finding", code="group_converted")


def test_a_huge_group_that_existed_is_as_it_was_after_a_kill_that_follows_its_conversion(run, host, build):
    program = host("big_group.c", build)
    run(program, "plain", "0", "6000", preload=False)
    assert conversions(run(program, "kill", "6000", "100", status=-signal.SIGKILL)) == [("a.h5", "/group")]
    assert run(program, "plain", "1", "0", preload=False).stdout == "old 6000\n"
    assert run(program, "plain", "6000", "100").stdout == "new 6100\n"


def test_no_group_is_converted_without_room_on_the_disk(run, host):
    result = run("prlimit", "--fsize=50000000", host("big_group.c"), "plain", "0", "5000")
    assert result.stdout == "old 5000\n" and len(result.log.of("finding", code="group_not_converted")) == 1
