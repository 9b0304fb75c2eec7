"""The whole read of series.c, by hidefix, a parallel reader that uses libhdf5 only to index the chunks.

Options: reads=100
"""

import hidefix

import measure


def run(home: str, tuned: bool) -> measure.Outcome:
    variable = hidefix.Index(f"{home}/series.h5").dataset("data")
    samples = [variable[()].ravel()[::61].view("u4").copy() for _ in range(measure.option("reads", 100))]

    def checksum_of_series_c() -> int:
        checksum = 0
        for sample in samples:
            for bits in sample.tolist():
                checksum = (checksum * 31 + bits) % 2**64
        return checksum

    return checksum_of_series_c


if __name__ == "__main__":
    measure.main(run)
