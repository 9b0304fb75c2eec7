"""Programs that open a file for each read, so that h5tame keeps its chunks between opens, while it changes or not.

The file is closed whenever it changes, so each read must give exactly what stock gives.
"""

import math
from dataclasses import dataclass, replace

import arguments
import transfers
from processes import IN_PLACE, PAUSE_MILLISECONDS, in_second_process
from script import Dataset, File, Script, operation

PATH, TWIN = "current.h5", "twin.h5"
TYPES = ["u16", "i32", "u32", "f32", "f64"]


@dataclass
class Scene:
    script: Script
    format: str
    datasets: list[Dataset]
    # The same reads come again and again, since only chunks that were read before can be stale.
    selections: list[dict[str, object]]


def new_dataset(script: Script) -> Dataset:
    type_ = script.choice(TYPES)
    dims, chunk = arguments.small_shape(script)
    if script.chance(0.5):
        chunk = [script.choice([8, 20]), 20, script.choice([8, 32])]
        dims = [side * script.randint(1, 2) for side in chunk]
    # With a level of 0, deflate too keeps a chunk's size, and so the file's.
    same_size = script.choice([*IN_PLACE, ["deflate0"], ["deflate0"], ["shuffle", "deflate0"]])
    filters = same_size if script.chance(0.5) else arguments.lossless_filters(script, type_)
    return Dataset(File(PATH, {}), script.new_name("data"), type_, dims, [math.inf] * len(dims), chunk, filters)


def create(scene: Scene, path: str) -> None:
    """With the same layout each time, and new values. Noise does not compress, so it has the same size too."""
    script = scene.script
    script.emit("file", "f0", path, "create", format=scene.format)
    for dataset in scene.datasets:
        shape = {"dims": dataset.dims, "max": dataset.max, "chunk": dataset.chunk, "filters": dataset.filters or None}
        script.emit("create", "d0", "f0", dataset.name, type=dataset.type, **shape)
        script.emit("write", "d0", data=script.maybe(0.5, "noise"), seed=script.randrange(1000))
        script.emit("close", "d0")
    script.emit("close", "f0")


def visit(scene: Scene) -> None:
    script = scene.script
    body = [operation("file", "f0", PATH, script.choice(["read", "read", "read", "write"]))]
    for dataset, selection in zip(scene.datasets, scene.selections, strict=True):
        body += [f"open d0 f0 {dataset.name}", operation("read", "d0", **selection), "close d0"]
    line = f"repeat {script.choice([1, 2, 4, 12])} {' ; '.join(body)} ; close f0"
    script.emit(f"fork {line}" if script.chance(0.08) else line)


def leave_alone(_: Scene) -> None:
    pass


def restart(scene: Scene) -> None:
    scene.script.emit("restart")


def recreate(scene: Scene) -> None:
    create(scene, PATH)


def update(scene: Scene) -> None:
    script, dataset = scene.script, scene.script.choice(scene.datasets)
    selection = script.maybe(0.5, arguments.slab(*arguments.box(script, dataset.dims, dataset.chunk)))
    script.emit("file", "f0", PATH, "write")
    script.emit("open", "d0", "f0", dataset.name)
    script.emit("write", "d0", file=selection, **arguments.data(script))
    script.emit("close", "d0")
    script.emit("close", "f0")


def copy_over(scene: Scene) -> None:
    """Behind HDF5's back, and perhaps keeping the time of modification, as `cp -p` and rsync can."""
    script = scene.script
    create(scene, TWIN)
    by = script.choice([None, None, "truncating", "renaming", "renaming", "unlinking"])
    script.emit("overwrite", PATH, TWIN, by=by, times=script.maybe(0.4, "kept"))


def reinterpret(scene: Scene) -> None:
    """Datasets of the same names and addresses, whose bytes mean something else."""
    script = scene.script
    for position, dataset in enumerate(scene.datasets):
        other_type = {"u16": "i16be", "i32": "f32", "u32": "i32be", "f32": "u32", "f64": "i64"}.get(dataset.type, "i32")
        changes = [{"type": other_type}, {"chunk": dataset.chunk[::-1]}, {"filters": script.choice(IN_PLACE)}]
        scene.datasets[position] = replace(dataset, **script.choice(changes))
    copy_over(scene)


CHANGES = {leave_alone: 3, restart: 1, recreate: 2, update: 5, copy_over: 6, reinterpret: 1}


def reopener(script: Script) -> None:
    script.codec_share = script.choice([0, 0.5])
    datasets = [new_dataset(script) for _ in range(script.randint(1, 3))]
    selections = [transfers.moving_box(script, dataset) if script.chance(0.6) else {} for dataset in datasets]
    scene = Scene(script, script.choice(["earliest", "latest"]), datasets, selections)
    create(scene, PATH)
    if how := script.maybe(0.6, "fork", "exec", "stock", "stock"):
        script.emit("spawn", how)
        # That is how the interpreter there learns the datasets' shapes.
        with in_second_process(script):
            create(scene, TWIN)
    for round_ in range(script.randint(2, 6)):
        if round_:
            with in_second_process(script, bool(how) and script.chance(0.6)):
                script.weighted(CHANGES)(scene)
        # A file that has only just changed may change again with no trace in its times.
        if script.chance(0.6):
            script.emit("pause", PAUSE_MILLISECONDS)
        visit(scene)
