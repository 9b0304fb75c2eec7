"""Ways of linking a host to h5tame and to HDF5, and of loading several copies of HDF5."""

import shutil

from builds import DEBIAN, H5TAME

LINK_H5TAME = (f"-L{H5TAME.parent}", f"-Wl,-rpath,{H5TAME.parent}", "-Wl,--no-as-needed", "-lh5tame")
STATIC = (str(DEBIAN.lib / "libhdf5.a"), "-lz", "-lsz", "-lcurl", "-lcrypto")


def copies_of(build, count):
    """The original comes first: its search path leads to what the copies need."""
    return [build.library, *(shutil.copy(build.library, f"./copy{n}.so") for n in range(1, count))]


def writes_by_library(log):
    counts = log.per("library file", "writes")
    assert len({library for library, _ in counts}) == len(counts) == len(log.of("library", attached=True))
    return {file: writes for (_, file), writes in counts.items()}
