"""groups.c as an h5py user writes it: very many tiny gzip datasets in two groups.
Tuned: new-style groups, through libver="v108".

Options: entries=12000 name=1000 limit=12 (CPU seconds)
"""

import time

import h5py
import numpy as np

import measure

ENTRIES = measure.option("entries", 12_000)
NAME_LENGTH = measure.option("name", 1000)
CPU_LIMIT = measure.option("limit", 12)


def run(home: str, tuned: bool) -> measure.Outcome:
    values = (np.arange(24 * 9) ** 2).reshape(24, 9)
    rates, done, window_done = [], 0, 0
    with h5py.File(f"{home}/out.h5", "w", libver="v108" if tuned else None) as f:
        groups = [f.create_group("node_features"), f.create_group("edge_index")]
        now = began = window_start = time.process_time()
        while done < ENTRIES and now - began < CPU_LIMIT:
            key = done * 2654435761 % ENTRIES
            for group in groups:
                group.create_dataset(
                    str(key).zfill(NAME_LENGTH), data=(key + values) % 7, dtype="i2", compression="gzip"
                )
            done += 1
            now = time.process_time()
            if done - window_done >= ENTRIES // 10 or now - window_start >= 1:
                rates.append(round((done - window_done) / (now - window_start), 1))
                window_done, window_start = done, now
    return {"checksum": "0", "done": done, "first_rate": rates[0], "last_rate": rates[-1]}


if __name__ == "__main__":
    measure.main(run)
