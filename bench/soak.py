"""The goals of the soak, workloads/appenders_soak.c: with the log on, memory is flat after the first rotation."""

from goals import Goal, under

# What is kept differs from one rotation to the next by about 3 MiB, with when the heap was last trimmed. At 120 files
# a rotation, a leak of 8 bytes for each dataset would exceed this.
FLAT_MIB = 5

SOAK_GOALS = (
    under("MiB after the first rotation", "first_mib", None, "logged"),
    under("after the second", "second_mib", None, "logged"),
    under("halfway", "halfway_mib", None, "logged"),
    under("after the last", "last_mib", None, "logged"),
    Goal(
        "MiB more after any rotation than after the first",
        lambda results: results["logged"]["highest_mib"] - results["logged"]["first_mib"],
        most=FLAT_MIB,
    ),
    under("MiB of log", "log_mib", None, "logged"),
)
