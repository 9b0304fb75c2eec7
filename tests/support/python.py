"""Commands that run a Python program that is written out in a test."""

import sys
import textwrap

# Its h5py uses Debian's HDF5. That of the tests' own Python is a wheel, with a copy of its own.
DEBIAN_PYTHON = "/usr/bin/python3"


def python(code, interpreter=sys.executable):
    return interpreter, "-c", textwrap.dedent(code)
