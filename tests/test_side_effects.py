"""Calls that do more than their names say, found in HDF5's source: each has the same outcome as in stock."""

import pytest


@pytest.mark.parametrize("settings", [{"log": ""}, {}], ids=["without a log", "with a log"])
def test_side_effects_are_those_of_stock(build, host, run, settings):
    program = host("side_effects.c", build)
    cases = run(program, preload=False).stdout.split()

    def outcome(case, **options):
        result = run(program, case, status=None, noisy=True, **options)
        return result.returncode, result.stdout, result.stderr

    stock = {case: outcome(case, preload=False) for case in cases}
    assert len(stock) >= 10 and all(status == 0 and printed for status, printed, _ in stock.values())
    assert {case: outcome(case, **settings) for case in cases} == stock
