"""Runs one everyday job as a workload, and measures all of its process, from start to exit.

    python whole.py SCRATCH_DIR JOB... [--prepare]

A job runs in the folder of the inputs, which are kept until inputs.py or the packages change. Its output goes in
SCRATCH_DIR, and the checksum is of what it prints. This imports little, since a child's peak memory begins as that of
its parent.
"""

import json
import os
import subprocess
import sys
import time
import zlib
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
PYTHON = ROOT / "target/env/jobs/bin/python"
INPUTS = ROOT / "target/env/job-inputs"
RECHUNK = "--cnk_plc=all --cnk_dmn time,240 --cnk_dmn lat,16 --cnk_dmn lon,16"
# Each job's command, and the sets of inputs.py that it needs.
JOBS = {
    "cdo_timmean": ("cdo -s -O timmean tas_all.nc out.nc", ["climate"]),
    "cdo_remap": ("cdo -s -O -f nc4 -z zip_4 remapbil,r240x120 tas_all.nc out.nc", ["climate"]),
    "ncks_rechunk": (f"ncks -O -4 -L 4 {RECHUNK} -d time,0,239 tas_all.nc out.nc", ["climate"]),
    "ncrcat": ("ncrcat -O tas_0.nc tas_1.nc out.nc", ["climate"]),
    "h5repack": ("h5repack -f SHUF -f GZIP=4 cells_none.h5ad out.h5", ["cells"]),
    "h5diff": ("h5diff tas_all.nc tas_copy.nc", ["climate"]),
    "xarray_stations": ("xarray_stations.py", ["climate"]),
    "netcdf_zstd": ("netcdf_zstd.py out.nc", ["climate"]),
    "anndata_write lzf": ("anndata_write.py lzf out.h5", ["cells"]),
    "anndata_backed gzip": ("anndata_backed.py gzip", ["cells"]),
    "frames write bslz4": ("frames.py write bslz4 out.h5", ["rings"]),
    "frames each bslz4": ("frames.py each bslz4", ["rings", "stack bslz4"]),
    "frames whole zstd": ("frames.py whole zstd", ["rings", "stack zstd"]),
    "frames each gzip": ("frames.py each gzip", ["rings", "stack gzip"]),
    "vds_master each bslz4": ("vds_master.py each bslz4", ["rings", "master bslz4"]),
    "vds_master roi gzip": ("vds_master.py roi gzip", ["rings", "master gzip"]),
    "pandas_store append blosc": ("pandas_store.py append blosc out.h5", []),
    "pandas_store select blosc": ("pandas_store.py select blosc", ["ticks blosc"]),
    "h5py_logger flush": ("h5py_logger.py flush out.h5", []),
}


def prepare(sets: list[str]) -> None:
    INPUTS.mkdir(exist_ok=True)
    recipe = HERE / "inputs.py"
    version = str(zlib.crc32(recipe.read_bytes() + (ROOT / "tools/requirements-jobs.txt").read_bytes()))
    for name in sets:
        mark = INPUTS / f"{name}.ready"
        if not mark.exists() or mark.read_text() != version:
            subprocess.run([PYTHON, recipe, *name.split()], cwd=INPUTS, check=True)
            mark.write_text(version)


def measure(command: str, scratch: Path) -> dict[str, object]:
    program, *arguments = (scratch / word if word.startswith("out.") else word for word in command.split())
    start = [PYTHON, HERE / program] if program.endswith(".py") else [program]
    began = time.perf_counter()
    child = subprocess.Popen([*start, *arguments], cwd=INPUTS, stdout=subprocess.PIPE)
    printed = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - began
    if status:
        sys.exit(f"{command} ended with status {os.waitstatus_to_exitcode(status)}")
    times = {"wall_s": seconds, "cpu_s": usage.ru_utime + usage.ru_stime}
    return times | {"start_mib": 0, "peak_mib": usage.ru_maxrss / 1024, "checksum": f"{zlib.crc32(printed):08x}"}


def main() -> None:
    scratch, *words = sys.argv[1:]
    command, sets = JOBS[" ".join(word for word in words if word != "--prepare")]
    if "--prepare" in words:
        prepare(sets)
    else:
        print(json.dumps(measure(command, Path(scratch).resolve())))


if __name__ == "__main__":
    main()
