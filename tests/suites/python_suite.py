"""A suite for pytest or unittest, which recorder.py runs in one process."""

import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from running import Run, execute, warnings_in

RECORDER = Path(__file__).resolve().with_name("recorder.py")
# Only a hang takes this long, even on a busy machine.
LIMIT_S = 3600


@dataclass(frozen=True)
class PythonSuite:
    # What follows the output in recorder.py's arguments.
    arguments: tuple[str, ...]
    # Somewhat fewer than pass in stock. A suite that no longer runs would otherwise agree with itself.
    least_passed: int

    def run(self, stem: Path, variables: dict[str, str]) -> Run:
        outcomes, output = stem.with_suffix(".jsonl"), stem.with_suffix(".txt")
        outcomes.write_text("")
        command = [sys.executable, "-P", RECORDER, outcomes, *self.arguments]
        with tempfile.TemporaryDirectory(prefix="suite-") as scratch:
            variables = variables | {"TMPDIR": scratch, "PYTHONHASHSEED": "0", "PYTHONPATH": ""}
            status, cpu_s = execute(command, Path(scratch), variables, output, LIMIT_S)
        records = map(json.loads, outcomes.read_text().splitlines())
        warnings = warnings_in(output.read_text(errors="replace"))
        return Run({record["test"]: record["outcome"] for record in records}, status, cpu_s, warnings)
