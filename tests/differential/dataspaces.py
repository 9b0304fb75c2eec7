"""Steps that keep, reuse, change, copy, leak and close dataspaces."""

import math

import arguments
import transfers
from objects import handle
from script import Dataset, Script, Space

QUESTIONS = ["extent", "size", "selected", "bounds", "valid", "selection"]
MOST_KEPT = 12


def keep(script: Script, space: Space) -> Space:
    """The oldest is leaked when there are too many."""
    script.spaces[:] = [*(kept for kept in script.spaces[-MOST_KEPT:] if kept.slot != space.slot), space]
    return space


def some_space(script: Script, dataset: Dataset) -> Space:
    if script.spaces and script.chance(0.7):
        return script.choice(script.spaces)
    slot = script.new_slot("s")
    if script.chance(0.25) and (text := transfers.appending(script, dataset, 1, keep=slot, reuse=None)):
        script.emit(text)
    elif script.chance(0.6):
        script.emit("getspace", slot, handle(script, dataset))
    elif script.chance(0.1):
        script.emit("space", slot, **{"class": script.maybe(0.5, "null")})
        return keep(script, Space(slot, []))
    else:
        dims = arguments.small_shape(script)[script.randrange(2)]
        limits = script.maybe(
            0.3, ["inf"] * len(dims), [length + 1 for length in dims], [length - 1 for length in dims]
        )
        script.emit("space", slot, dims=dims, max=limits)
        return keep(script, Space(slot, dims))
    return keep(script, Space(slot, list(dataset.dims)))


def use(script: Script, dataset: Dataset, **spaces: object) -> None:
    verb = "write" if dataset.writable and script.chance(0.5) else "read"
    script.emit(verb, handle(script, dataset), **spaces, **arguments.data(script) if verb == "write" else {})


def transfer_through_pair(script: Script, dataset: Dataset) -> None:
    """A file space and a memory space that serve again and again, while the dataset changes."""
    pairs = [space for space in script.spaces if space.dataset is dataset]
    if pairs and script.chance(0.7):
        space = script.choice(pairs)
    else:
        count = arguments.box(script, dataset.dims, dataset.chunk)[1]
        space = keep(script, Space(script.new_slot("s"), list(dataset.dims), dataset=dataset, box=count))
        space.memory = script.new_slot("s")
        script.emit("getspace", space.slot, handle(script, dataset))
        script.emit("space", space.memory, dims=script.choice([count, [math.prod(count)]]))
    if space not in pairs or script.chance(0.7):
        start = [script.randint(0, length - n) for length, n in zip(space.dims, space.box, strict=True)]
        script.emit("select", space.slot, arguments.slab(start, space.box))
    use(script, dataset, file=space.slot, memory=space.memory)


def transfer_through_any(script: Script, dataset: Dataset) -> None:
    space = some_space(script, dataset)
    if dataset.virtual:
        transfer_through_pair(script, dataset)
    elif script.chance(0.7):
        use(script, dataset, file=space.slot, memory=script.choice(["flat", "flat", "all", space.slot]))
    else:
        count = [1] * (len(dataset.dims) - 1) + [math.prod(space.dims)]
        use(script, dataset, file=arguments.slab([0] * len(count), count), memory=space.slot)


def unshift(script: Script, space: Space) -> None:
    """An offset outlives its selection, and stock applies it to "all" without a check."""
    if space.shifted:
        script.emit("select", space.slot, "shift:0")
        space.shifted = False


def change(script: Script, dataset: Dataset) -> None:
    space = some_space(script, dataset)
    space.dataset = None
    unshift(script, space)
    if space.dims and script.chance(0.7):
        selection = arguments.selection(script, space.dims)
        script.emit("select", space.slot, selection)
        space.shifted = "shift" in selection
    elif script.chance(0.3):
        other = some_space(script, dataset)
        script.emit("combine", space.slot, other.slot, by=script.maybe(0.6, "copy", "union"))
        space.shifted = other.shifted
    elif script.chance(0.3) and (other := some_space(script, dataset)).dims:
        script.emit("resize", space.slot, like=other.slot)
        space.dims = list(other.dims)
    else:
        space.dims = script.choice([list(dataset.dims), arguments.small_shape(script)[0]])
        script.emit("resize", space.slot, dims=space.dims)
    if script.chance(0.5):
        script.emit("describe", space.slot, script.choice(QUESTIONS))


def describe(script: Script, dataset: Dataset) -> None:
    script.emit("describe", some_space(script, dataset).slot, script.choice(QUESTIONS))


def copy(script: Script, dataset: Dataset) -> None:
    space = some_space(script, dataset)
    twin = keep(script, Space(script.new_slot("s"), list(space.dims), space.shifted))
    script.emit("copyspace", twin.slot, space.slot, by=script.maybe(0.2, "encoding"))
    script.emit("describe", twin.slot, script.choice(QUESTIONS))


def give_away(script: Script, dataset: Dataset) -> None:
    """To H5Acreate, H5Dcreate or H5Rcreate."""
    space, slot = some_space(script, dataset), script.new_slot("d")
    taker = script.choice(["attribute", "create", "region"])
    unshift(script, space)
    if taker == "attribute":
        script.emit("attribute", handle(script, dataset), script.new_name("note"), space=space.slot)
    elif taker == "create" and math.prod(space.dims) < 5000:
        chunk = [max(1, length // 2) for length in space.dims] or None
        script.emit("create", slot, dataset.file.handles[0], script.new_name("extra"), space=space.slot, chunk=chunk)
        for words in (("write", slot), ("ask", slot, "extent"), ("close", slot)):
            script.emit(*words)
    elif taker == "region" and space.dims == dataset.dims:
        region = keep(script, Space(script.new_slot("s"), list(space.dims)))
        script.emit("region", handle(script, dataset), space.slot, slot, region.slot)
        script.emit("read", slot, file=region.slot, memory="flat")
        script.emit("close", slot)


def close(script: Script, dataset: Dataset) -> None:
    """With extra references, twice, or followed by a use."""
    space = some_space(script, dataset)
    if script.chance(0.3):
        script.emit("incref", space.slot)
    else:
        script.spaces.remove(space)
    script.emit("close", space.slot, by=script.maybe(0.3, "decref"))
    if script.chance(0.3):
        script.emit("repeat", script.choice([1, 5, 60]), "ask", handle(script, dataset), "extent")
    afterwards = script.choice(["close", "identify", "describe", "select", "use", "incref", None, None])
    if afterwards == "use":
        use(script, dataset, **{script.choice(["file", "memory"]): space.slot})
    elif afterwards:
        rest = {"describe": ["extent"], "select": ["set:0/1"] if len(space.dims) == 1 else ["every"]}
        script.emit(afterwards, space.slot, *rest.get(afterwards, []))


def warm_up(script: Script, dataset: Dataset) -> None:
    """Closes enough dataspaces for h5tame to start reusing them, which it does only while it serves transfers."""
    slot = script.new_slot("s")
    made = f"space {slot} dims={script.choice(['4', '2,3'])} ; close {slot}"
    times = script.randint(1100, 1600)
    use = transfers.appending(script, dataset, times) or f"ask {handle(script, dataset)} extent"
    script.emit("repeat", times, f"{use} ; {made}")
