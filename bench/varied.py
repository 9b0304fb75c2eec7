"""Draws programs of varied shape, type, access pattern and scale, and lists those that h5tame makes worst."""

import argparse
import math
import random
import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from builds import DEBIAN, Build
from measuring import Failure, Figures, measure_in, prepared
from programs import HDF5_2

T = TypeVar("T")
KIB, MIB = 1 << 10, 1 << 20
# No ratio against stock may be higher.
GOAL = 1.25
# Any program may take this much more memory than stock. Loading h5tame takes half of it.
ALLOWED_MIB = 4
# Stock gets as many calls as it makes in this time, rounded up to a power of two so that runs agree on the number.
CALLS_MS = 70
# One pair of runs clears a program only if it is this far from the goal, since noise may have slowed stock's run.
SUSPECT = 1.1
# A suspect gets at least the first number of pairs, and up to the second while it misses the goal.
PAIRS = 3, 9
# Small files differ by whole blocks.
LEAST_DISK_MIB = 1 / 8
# These keep the writing of an input, and a single call, to about a second.
MOST_CHUNKS, MOST_BYTES, MOST_DEFLATED_BYTES = 30_000, 96 * MIB, 24 * MIB
SHOWN = 5

ELEMENT_BYTES = {"f4": 4, "f8": 8, "u1": 1, "i2": 2, "i4": 4, "swapped": 4, "string": 24}
DEFAULTS = {"files": 1, "datasets": 1, "burst": 1, "threads": 1, "written": 100, "cache": -1}
DEFAULTS |= dict.fromkeys(["fill", "early", "latest", "flush"], 0)


class Dice(random.Random):
    def pick(self, weights: Mapping[T, float]) -> T:
        return self.choices(list(weights), list(weights.values()))[0]

    def size(self, least: float, most: float) -> int:
        """Each order of magnitude is as likely as another."""
        return max(1, round(math.exp(self.uniform(math.log(min(least, most)), math.log(most)))))

    def sides(self, elements: int, within: list[int]) -> list[int]:
        """A box of about so many elements: rows, columns, or with sides that are more alike."""
        axes, style = list(range(len(within))), self.pick({"rows": 5, "columns": 1, "even": 3})
        sides = [1] * len(within)
        for done, axis in enumerate(reversed(axes) if style == "rows" else axes):
            left = elements / math.prod(sides)
            wanted = left ** (1 / (len(axes) - done)) * self.uniform(0.5, 2) if style == "even" else left
            sides[axis] = max(1, min(within[axis], round(wanted)))
        return sides


def draw_storage(dice: Dice, action: str) -> dict[str, object]:
    """The options that say what the datasets are, and the box of one call."""
    element = dice.pick({"f4": 5, "f8": 4, "u1": 1, "i2": 2, "i4": 2, "swapped": 1, "string": 1, "compound": 4})
    fields = dice.size(2, 200)
    element_bytes = ELEMENT_BYTES.get(element, 8 * fields)
    is_chunked = action == "append" or dice.random() < 0.92
    filters = {"none": 8, "gzip": 4, "shuffle": 4, "fletcher": 1, "scaleoffset": 4 * (element in ("i2", "i4"))}
    pipeline = dice.pick(filters) if is_chunked else "none"
    files, datasets = dice.pick({1: 8, dice.size(2, 20): 1}), dice.pick({1: 3, dice.size(2, 100): 2})
    total_bytes = dice.size(256 * KIB, MOST_BYTES if pipeline in ("none", "fletcher") else MOST_DEFLATED_BYTES)
    elements = max(16, total_bytes // element_bytes // files // datasets)

    rank = dice.pick({1: 6 if element == "compound" else 2, 2: 4, 3: 3, 4: 1})
    inner = [dice.size(2, 2 * elements ** (1 / rank)) for _ in range(rank - 1)]
    shape = [max(2, elements // math.prod(inner)), *inner]
    chunk_elements = dice.size(64, 4 * MIB) // element_bytes
    while True:
        chunk = dice.sides(max(1, chunk_elements), shape)
        if (
            files * datasets * math.prod(-(-side // part) for side, part in zip(shape, chunk, strict=True))
            < MOST_CHUNKS
        ):
            break
        chunk_elements = 2 * chunk_elements + 1
    box = dice.pick({"drawn": 7, "chunk": 1, "whole": 1})
    sides = {"drawn": dice.sides(dice.size(1, elements), shape), "chunk": chunk, "whole": shape}[box]

    options = {"shape": shape, "chunk": chunk if is_chunked else [0], "box": sides}
    options = {name: "x".join(map(str, value)) for name, value in options.items()}
    options |= {"type": element, "filter": pipeline, "files": files, "datasets": datasets}
    options |= {"fields": fields} if element == "compound" else {}
    options |= {"level": dice.pick({1: 2, 4: 3, 6: 1})} if pipeline in ("gzip", "shuffle") else {}
    return options | {
        "memory": dice.pick({"same": 4, "other": 1, "field": 4 * (element == "compound")}),
        "values": dice.pick({"smooth": 3, "noise": 1, "sparse": 1}),
        "fill": dice.pick({0: 5, 1: element not in ("string", "compound")}),
        "early": dice.pick({0: 15, 1: 1}),
        "latest": dice.pick({0: 3, 1: 1}),
    }


def draw(seed: int, number: int) -> str:
    """A workload for varied.c, without its number of calls."""
    dice = Dice(f"{seed}/{number}")
    action = dice.pick({"read": 10, "write": 3, "append": 3, "overwrite": 2, "modify": 1, "check": 1})
    handles = dice.pick({"kept": 7, "dataset": 2, "file": 1})
    orders = {"forward": 5, "backward": 1, "across": 2, "random": 4, "hot": 2, "same": 1}
    options = {"action": action} | draw_storage(dice, action)
    options |= {
        "select": dice.pick({"box": 14, "strided": 2, "list": 2, "blocks": 1, "points": 1}),
        "order": "forward" if action == "append" else dice.pick(orders),
        "handles": handles,
        "burst": dice.pick({1: 1, dice.size(2, 200): 1}),
        "cache": dice.pick({-1: 8, 0: 1, dice.size(64, 64 * KIB): 2}),
        "written": dice.pick({100: 7, dice.size(5, 80): action in ("read", "overwrite", "modify")}),
        "flush": dice.pick({0: 4, dice.size(1, 1000): action != "read"}),
        "threads": dice.pick({1: 9, dice.size(2, 8): action == "read" and handles == "kept"}),
    }
    return " ".join(["varied", *(f"{name}={value}" for name, value in options.items() if DEFAULTS.get(name) != value)])


@dataclass
class Outcome:
    number: int
    workload: str
    build: Build
    clock: str
    # Each has a run of stock and one of h5tame.
    pairs: list[dict[str, Figures]] = field(default_factory=list)

    def best(self, key: str) -> tuple[float, float]:
        """Stock's figure and h5tame's."""
        stock, ours = (min(pair[name].get(key, 0) for pair in self.pairs) for name in ("stock", "h5tame"))
        return stock, ours

    def ratio(self, key: str, least: float) -> float:
        stock, ours = self.best(key)
        return max(ours, least) / max(stock, least)

    def time(self) -> float:
        """A machine's speed drifts, but less between the two runs of a pair."""
        return statistics.median(
            pair["h5tame"][self.clock] / max(pair["stock"][self.clock], 1e-4) for pair in self.pairs
        )

    def peak(self) -> float:
        return self.ratio("peak_mib", 1)

    def disk(self) -> float:
        return self.ratio("disk_mib", LEAST_DISK_MIB)

    def extra_mib(self) -> float:
        stock, ours = self.best("peak_mib")
        return ours - stock

    def is_large(self) -> bool:
        return self.peak() > GOAL and self.extra_mib() > ALLOWED_MIB

    def buys_speed(self) -> bool:
        return self.is_large() and self.time() <= 1 / GOAL

    def misses(self) -> bool:
        return self.time() > GOAL or self.disk() > GOAL or self.is_large() and not self.buys_speed()

    def needs_another_pair(self) -> bool:
        if not self.pairs:
            return True
        is_suspect = self.time() > SUSPECT or self.is_large() and self.time() > 1 / GOAL / SUSPECT
        if self.misses() and self.disk() <= GOAL:
            return len(self.pairs) < PAIRS[1]
        return is_suspect and len(self.pairs) < PAIRS[0]

    def __str__(self) -> str:
        figures = f"time {self.time():.2f} of {self.best(self.clock)[0] * 1000:.0f} ms"
        figures += f", peak {self.peak():.2f} ({self.extra_mib():+.1f} MiB), disk {self.disk():.2f}"
        return f"{self.number}: {figures}, on {self.build.name}\n{'':14}{self.workload}"


def outcome_of(number: int, options: argparse.Namespace) -> Outcome:
    workload, build = draw(options.seed, number), (DEBIAN, HDF5_2)[number % 2]
    with prepared(workload, build) as scratch:
        trial = measure_in(scratch, f"{workload} calls={1 << 30} limit_ms={CALLS_MS}", build, {"stock": 1})
        # The trial stops in time, but closing its files may take far longer than its calls did.
        calls = trial["stock"]["done"] * min(1, CALLS_MS / 1000 / max(trial["stock"]["cpu_s"], 1e-4))
        workload += f" calls={1 << math.ceil(math.log2(max(1, calls)))}"
        outcome = Outcome(number, workload, build, "cpu_s" if options.cpu else "wall_s")
        while outcome.needs_another_pair():
            compared = "none" if outcome.pairs else "first"
            pair = measure_in(scratch, workload, build, {"stock": 1, "h5tame": 1}, compared, options.library)
            outcome.pairs.append(pair)
    return outcome


def list_worst(title: str, outcomes: list[Outcome], ratio: Callable[[Outcome], float], is_goal: bool = True) -> int:
    """Prints the worst few, and all that miss the goal. Counts those."""
    print(f"  {title}")
    missed = 0
    for place, outcome in enumerate(sorted(outcomes, key=ratio, reverse=True)):
        is_missed = is_goal and ratio(outcome) > GOAL
        missed += is_missed
        if is_missed or place < SHOWN:
            print(f"  {'MISSED' if is_missed else '':10}{outcome}")
    return missed


def run(options: argparse.Namespace) -> int:
    """Prints the worst programs, and counts the goals that they miss."""
    print(f"{len(options.programs)} varied programs of seed {options.seed} (goal: {GOAL} or less)", flush=True)
    outcomes, missed = [], 0
    for number in options.programs:
        try:
            outcomes.append(outcome_of(number, options))
        except Failure as failure:
            print(f"  FAILED    {number}: {failure}\n{'':14}{draw(options.seed, number)}", flush=True)
            missed += 1
    if not outcomes:
        return missed
    faster = [outcome for outcome in outcomes if outcome.buys_speed()]
    slight = [outcome for outcome in outcomes if outcome.peak() > GOAL and not outcome.is_large()]
    others = [outcome for outcome in outcomes if outcome not in faster + slight]
    missed += list_worst("The worst times", outcomes, Outcome.time)
    missed += list_worst("The worst uses of disk", outcomes, Outcome.disk)
    missed += list_worst("The worst peaks, but for those below", others, Outcome.peak)
    list_worst(f"{len(faster)} higher peaks buy {GOAL} times the speed or more", faster, Outcome.peak, is_goal=False)
    print(f"  {len(slight)} peaks are over {GOAL} times stock's, but within {ALLOWED_MIB} MiB of it")
    means = (math.exp(sum(math.log(ratio(o)) for o in outcomes) / len(outcomes)) for ratio in RATIOS)
    print("  Geometric means: time {:.2f}, peak {:.2f}, disk {:.2f}".format(*means))
    return missed


RATIOS = (Outcome.time, Outcome.peak, Outcome.disk)
