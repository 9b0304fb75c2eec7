"""The three problems as h5py users meet them, without and with h5tame."""

from measuring import measure_in, prepared

PROBLEMS = [
    ("Reading chunked slices", "slices.py", [("peak memory", "peak_mib", "MiB"), ("time", "wall_s", "s")]),
    (
        "Logging to 3,000 datasets",
        "appenders.py",
        [("peak memory", "peak_mib", "MiB"), ("memory after closing", "end_mib", "MiB"), ("time", "wall_s", "s")],
    ),
    (
        "Creating very many datasets",
        "groups.py",
        [("rate at first", "first_rate", "/s"), ("rate at the end", "last_rate", "/s"), ("time", "wall_s", "s")],
    ),
]


def main() -> None:
    print(f"{'':32}{'stock':>10}{'':4}{'h5tame':>10}")
    for title, workload, lines in PROBLEMS:
        print(f"{title} ({workload})", flush=True)
        with prepared(workload, None) as scratch:
            results = measure_in(scratch, workload, None, {"stock": 1, "h5tame": 1})
        for label, key, unit in lines:
            print(f"  {label:30}" + "".join(f"{figures[key]:10,.1f} {unit:3}" for figures in results.values()))


if __name__ == "__main__":
    main()
