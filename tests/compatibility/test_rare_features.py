"""Programs that use rare features of HDF5 print the right values, with h5tame as without."""

import pytest

from builds import DEBIAN, conda

WITH_AND_WITHOUT = [{"preload": False}, {}, {"log": ""}]


@pytest.mark.parametrize(
    ("case", "build", "expected"),
    [
        ("checksum_off_write", DEBIAN, "write -1\nwrite -1\nwrite 0\n1 2 3 4\n"),
        ("chunk_past_end", DEBIAN, "1 2 3 4 5 99 7 8\n"),
        ("shared_messages", DEBIAN, "600 right\n" * 2),
        ("sparse_no_fill", DEBIAN, "0 MiB\n"),
        pytest.param("modify_write_buf", conda("2.2.0"), "1 2 3 4\n", marks=pytest.mark.conda),
        pytest.param("internal_threads", conda("2.3.0"), "4096 right\n" * 4, marks=pytest.mark.thorough),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_c_program_prints_the_right_values(run, host, case, build, expected):
    for settings in WITH_AND_WITHOUT:
        assert run(host(f"{case}.c", build), **settings).stdout == expected, settings
