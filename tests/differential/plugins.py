"""The filters that plug-ins supply, and szip: which pipelines a program uses, and how it comes by the plug-ins."""

import re
from pathlib import Path

from script import Script, operation

from builds import DEBIAN_PLUGINS, WHEEL_PLUGINS

# These suit every build. The first is linked with neither libhdf5 nor liblzf, so the interpreter brings both.
COMMON = {
    "lzf": DEBIAN_PLUGINS / "liblzf_filter.so",
    "lz4": WHEEL_PLUGINS / "libh5lz4.so",
    "zstd": WHEEL_PLUGINS / "libh5zstd.so",
    "bitshuffle": WHEEL_PLUGINS / "libh5bshuf.so",
    "blosc": WHEEL_PLUGINS / "libh5blosc.so",
    "blosc2": WHEEL_PLUGINS / "libh5blosc2.so",
    "bzip2": WHEEL_PLUGINS / "libh5bzip2.so",
}
LINK_FLAGS = ["-Wl,--push-state,--no-as-needed", "-l:liblzf.so.1", "-Wl,--pop-state"]
NETCDF_PLUGINS = WHEEL_PLUGINS.parent.with_name("netCDF4") / "plugins"
# Other people's code for the same filters, each linked with one build's libhdf5.
OWN = {
    "debian": {
        "lzf": DEBIAN_PLUGINS / "libh5LZF.so",
        "lz4": DEBIAN_PLUGINS / "libh5lz4.so",
        "bitshuffle": DEBIAN_PLUGINS / "libh5bshuf.so",
        "blosc": DEBIAN_PLUGINS / "libH5Zblosc.so",
        "bzip2": DEBIAN_PLUGINS / "libh5bz2.so",
    },
    "netcdf": {name: NETCDF_PLUGINS / f"lib__nch5{name}.so" for name in ("zstd", "blosc", "bzip2")},
}
# interpreter/plugins.c has their parameters.
VARIETIES = {
    "lzf": ["lzf"],
    "lz4": ["lz4", "lz4-blocks"],
    "zstd": ["zstd", "zstd-hard"],
    "bitshuffle": ["bitshuffle", "bitshuffle-lz4", "bitshuffle-lz4", "bitshuffle-blocks"],
    "blosc": ["blosc", "blosc-lz4", "blosc-zstd"],
    "blosc2": ["blosc2", "blosc2-zstd"],
    "bzip2": ["bzip2"],
}
# These decline a chunk that they cannot make smaller. If they were mandatory, that would fail whichever call happens to
# evict the chunk.
MAY_DECLINE = ["lzf", "blosc", "szip"]
# These take only whole elements, so no checksum may come before them.
BY_ELEMENT = ["bitshuffle", "blosc2", "szip"]
# These refuse bytes that are not theirs, and print nothing. The others may crash.
REFUSE_FOREIGN_BYTES = ["zstd", "blosc"]


def variables(build: str) -> dict[str, str]:
    """For the interpreter. The path is within each program's folder."""
    files: dict[str, dict[str, Path]] = {"common": COMMON, "own": COMMON | OWN.get(build, {})}
    named = {f"PLUGIN_{whose}_{name}": str(path) for whose, paths in files.items() for name, path in paths.items()}
    return named | {"HDF5_PLUGIN_PATH": "plugins"}


def plugin_of(filter_: str) -> str:
    return re.split("[-!]", filter_)[0]


def codec_in(filters: list[str]) -> str | None:
    return next((name for name in map(plugin_of, filters) if name in (*VARIETIES, "szip")), None)


def pipeline(script: Script, is_number: bool) -> list[str]:
    name = script.choice([*VARIETIES, *["szip"] * is_number])
    is_mandatory = name not in (*MAY_DECLINE, script.absent_plugin) and script.chance(0.3)
    codec = script.choice(VARIETIES.get(name, [name])) + "!" * is_mandatory
    shapes = [[codec], [codec], [codec], ["shuffle", codec], [codec, "fletcher32"], ["shuffle", codec, "fletcher32"]]
    # netCDF puts the checksum first.
    return script.choice(shapes + [["fletcher32", "shuffle", codec]] * (name not in BY_ELEMENT))


def plugging(script: Script, name: str) -> str:
    return operation("plug", name, by=script.maybe(0.5, "path"), **{"from": script.maybe(0.4, "own")})


def with_plugins(script: Script, lines: list[str]) -> list[str]:
    """Each process begins by getting the plug-ins that the program's datasets use."""
    pipelines = re.findall(r" filters=(\S+)", "\n".join(lines))
    used = {codec_in(filters.split(",")) for filters in pipelines} - {script.absent_plugin}
    start = [plugging(script, name) for name in VARIETIES if name in used]
    result = list(start)
    for line in lines:
        result.append(line)
        if line in ("spawn exec", "spawn stock"):
            result += [f"> {text}" for text in start]
    return result
