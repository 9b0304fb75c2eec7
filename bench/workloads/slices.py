"""slices.c as an h5py user writes it, with a second pass, in which users have reported further growth.
Tuned: a 256 KiB metadata cache and no chunk cache.
"""

import zlib

import h5py
import numpy as np

import measure

SIDE, DEPTH, READS = 500, 300, 60_000


def prepare(home: str) -> None:
    with h5py.File(f"{home}/slices.h5", "w") as f:
        data = f.create_dataset("data", (SIDE, SIDE, DEPTH), "f4", chunks=(1, 1, DEPTH), compression=1)
        for x in range(SIDE):
            data[x] = np.add.outer(np.arange(SIDE) + x, np.arange(DEPTH) // 100)


def run(home: str, tuned: bool) -> measure.Outcome:
    crc, rss = 0, []
    with h5py.File(f"{home}/slices.h5", "r", **({"rdcc_nbytes": 0} if tuned else {})) as f:
        if tuned:
            config = f.id.get_mdc_config()
            config.set_initial_size = True
            config.initial_size = config.min_size = config.max_size = 256 << 10
            f.id.set_mdc_config(config)
        data = f["data"]
        for _ in range(2):
            for i in range(READS):
                x, y = divmod(i * 2654435761 % SIDE**2, SIDE)
                crc = zlib.crc32(data[x, y], crc)
            rss.append(measure.status_mib("VmRSS"))
    return {"checksum": f"{crc:08x}", "second_pass_mib": round(rss[1] - rss[0], 1)}


if __name__ == "__main__":
    measure.main(run, prepare)
