"""A kill costs no flushed data: a sample of the campaign, and its writers under one large rewrite."""

import re
import sys
from pathlib import Path

import pytest
from inspection import Model, fault_in
from steps import Step
from writers import Writer, prepare

from support.commands import h5tame
from support.logs import logs_in

CAMPAIGN = Path(__file__).parent / "campaign.py"
HELD_IN_MEMORY = 2 << 20


@pytest.fixture
def campaign(run):
    def campaign(options, status=0):
        """The totals, by their columns."""
        result = run(sys.executable, CAMPAIGN, "--seed=1", "--save=.", *options.split(), preload=False, status=None)
        assert result.returncode == status, result.stdout
        names, *_, totals = (re.split(r" *\| *", row)[2:-1] for row in result.stdout.splitlines() if row[:1] == "|")
        return {name: int(total.replace(",", "")) for name, total in zip(names, totals, strict=True)}

    return campaign


@pytest.mark.parametrize(
    "writer, company",
    [("c-earliest", "threads"), ("c-latest", "forks"), ("h5py-latest", "alone"), ("netcdf", "alone")],
)
def test_a_sample_of_the_campaign_loses_nothing(campaign, writer, company):
    totals = campaign(f"--workloads mixed --writers {writer} --companies {company} --random 3 --stride 5")
    assert totals["at random times"] == 3 and totals["at system calls"] > 1 and totals["wrong"] == 0


@pytest.mark.parametrize("options, is_safe", [("", True), ("--stock", False), ("--journal off", False)])
def test_the_same_kills_lose_data_without_the_journal(campaign, options, is_safe):
    totals = campaign(f"--workloads gzip --writers c-earliest --random 0 {options}", status=0 if is_safe else 1)
    assert (totals["wrong"] == 0) == (totals["torn by these"] > 0) == is_safe


@pytest.mark.thorough
def test_the_whole_campaign_loses_nothing_at_a_tenth_of_its_size(campaign):
    assert campaign("--random 2 --stride 10")["in recovery"] > 0


def test_rewriting_more_gzip_chunks_than_stay_in_memory_is_safe_against_a_kill(run, tmp_path):
    count = 2_500_000
    flushed = [Step("create"), Step("gzip", "d0", 100_000), Step("write", "d0", 0, count, 0), Step("flush")]
    rewrite = [Step("write", "d0", 0, count, 1_000_000), Step("flush")]
    states = Model(flushed + rewrite).states
    prepare(tmp_path)
    with Writer("c-earliest", tmp_path, tmp_path, log="log.jsonl", counters="off") as writer:
        writer.run([*flushed, rewrite[0], Step("close")])
        assert logs_in(".").of("file").total("committed_bytes") > 2 * HELD_IN_MEMORY
        writer.run([*flushed, rewrite[0], Step("die")])
        assert fault_in("a.h5", states[1][:1]) is None
        outcomes, moment = [], 1
        while "flushed" not in outcomes:
            killed = writer.run([*flushed, Step("kill_at", a=moment), *rewrite, Step("die")])
            is_torn = "recovered" in h5tame("recover", "a.h5").stdout
            assert fault_in("a.h5", states[killed.flushes]) is None, moment
            outcomes.append("flushed" if killed.flushes == 2 else "torn" if is_torn else "whole")
            moment += 29
    assert {"whole", "torn"} < set(outcomes)
