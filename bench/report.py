"""Measures `h5tame report` on made-up logs of a gigabyte, and its page with 100,000 datasets.

PYTHONPATH=tools target/env/dev/bin/python bench/report.py [CASE ...]
"""

import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from builds import COMMAND, ROOT

GIGABYTE = 10**9
PAGE_DATASETS = 100_000
PROCESS, *_, TOTALS, _, DATASET, _ = map(json.loads, (ROOT / "tests/fixtures/log-0.1.0.jsonl").read_text().splitlines())
WORDS = dict.fromkeys(["message", "advice", "advice_c", "advice_h5py"], "some words " * 8)
# In a record, # stands for its number, % for that modulo 1,000, and ~ for that in a shuffled order.
CASES = {
    "repeats": [DATASET | {"path": "/run%/images"}],
    "datasets": [DATASET | {"path": "/run#/images", "peak_bytes": "~"}],
    "processes": [PROCESS | {"pid": "#"}, TOTALS | {"pid": "#"}],
    "findings": [{"type": "finding", "code": "chunks_too_small", "path": "/run#", "evidence": {"chunks": "~"}} | WORDS],
    "leaks": [{"type": "leak", "kind": "dataspace", "caller": "/opt/app", "offset": "0x#", "count": 1, "when": "exit"}],
    "samples": [{"type": "memory", "pid": "%", "rss_bytes": "~", "files": [{"file": "a.h5", "hdf5_bytes": 1}]}],
}
CASES["all"] = [*itertools.chain(*CASES.values()), DATASET | {"type": "file", "file": "run#.h5"}]
# Each is timed in the page, until its result has been laid out.
ACTIONS = {
    "sort by a number": "button('Reads').click()",
    "sort by name": "button('Dataset').click()",
    "first search": "type('run4')",
    "later search": "type('run43')",
    "next page": "button('Next').click()",
}
TIMED = """() => {
    const button = (name) => [...document.querySelectorAll('#datasets button')].find((b) => b.textContent === name);
    const search = document.querySelector('#datasets input');
    const type = (text) => ((search.value = text), search.dispatchEvent(new Event('input')));
    const start = performance.now();
    ACTION;
    document.body.offsetHeight;
    return performance.now() - start;
}"""


def write_log(path: Path, records: list[dict[str, object]], rounds: int = GIGABYTE) -> int:
    """Stops at a gigabyte. Gives the number of rounds."""
    lines = "".join(
        json.dumps(r | {"pid": r.get("pid", 1), "time": "#"}, separators=(",", ":")) + "\n" for r in records
    )
    lines = lines.replace("{", "{{").replace("}", "}}")
    for position, mark in enumerate("#%~"):
        lines = lines.replace(f'"{mark}"', mark).replace(mark, f"{{{position}}}")
    size = 0
    with path.open("w") as log:
        for n in range(rounds):
            size += log.write(lines.format(n, n % 1000, n * 7919 % 1_000_003))
            if size >= GIGABYTE:
                break
    return n + 1


def measure(*arguments: object) -> str:
    start = time.perf_counter()
    child = subprocess.Popen([COMMAND, "report", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    seconds, busy = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return f"{seconds:.1f} s, {busy:.1f} s of CPU, peak {usage.ru_maxrss / 1024:.0f} MiB"


def measure_page(log: Path, file: Path) -> None:
    # Imported late: a child's peak memory begins as that of this process.
    from playwright.sync_api import sync_playwright

    write_log(log, [DATASET | {"path": "/run~/images", "peak_bytes": "#", "reads": "~"}], PAGE_DATASETS)
    print(f"page: {measure(log, '--html', file)}, {file.stat().st_size / 1e6:.0f} MB")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page()
        page.goto(file.as_uri())
        print(f"  load: {page.evaluate('performance.getEntries()[0].loadEventEnd'):.0f} ms")
        for name, action in ACTIONS.items():
            print(f"  {name}: {page.evaluate(TIMED.replace('ACTION', action)):.0f} ms")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "log.jsonl"
        for case in sys.argv[1:] or [*CASES, "page"]:
            if case == "page":
                measure_page(log, log.with_suffix(".html"))
            else:
                print(f"{case}: {write_log(log, CASES[case]):,} rounds, {measure(log)}", flush=True)


if __name__ == "__main__":
    main()
