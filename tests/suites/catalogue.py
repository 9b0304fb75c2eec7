"""The suites of HDF5 and its clients, and how to select the tests in each that use HDF5."""

import signal

from c_suite import CSuite, PrivateCheck, hdf5_checks, netcdf_checks
from python_suite import PythonSuite


def pytest_suite(*modules, least_passed, keywords=""):
    """Leaves out the tests that use the network. Only Python's output is captured, so h5tame's warnings show."""
    keywords = f"({keywords}) and not ros3" if keywords else "not ros3"
    options = ("-q", "-c", "/dev/null", "-p", "no:cacheprovider", "--capture=sys", "-m", "not network", "-k", keywords)
    return PythonSuite(("pytest", *options, "--pyargs", *modules), least_passed)


# Each of these programs but the first cannot go on after its failure.
PRIVATE_CHECKS_OF_HDF5 = {
    "testhdf5-misc": PrivateCheck(
        "test_misc28 counts the chunks in HDF5's cache, which h5tame keeps empty",
        r"\(misc\) (\n\*+ UNEXPECTED VALUE from H5D__current_cache_size_test [^\n]*)+\s+!!! \d+ Error",
    ),
    "cache": PrivateCheck(
        "it counts the resizes of a metadata cache that it has put in a file, and which h5tame resizes too",
        r"\A(?:(?!FAILED).)*\*FAILED\*\ncheck_auto_cache_resize: [^\n]*Unexpected cache size change results",
        # Its next check cannot create the file, and uses a null pointer.
        status=128 + signal.SIGSEGV,
    ),
    "cache_api": PrivateCheck(
        "it reads the metadata cache's limits from its struct, where the getters give the program's own",
        r"\A[^*]*\*FAILED\*\n[^\n]*Unexpected value\(s\) in cache resize_ctl 1",
    ),
    "cache_tagging": PrivateCheck(
        "it lists the metadata cache after an open, when h5tame has loaded the root group to learn the file's number",
        r"\A[^*]*\*FAILED\*\n[^\n]*verify_no_unknown_tags\S*\s+\*FAILED\*\n[^\n]*check_file_open_tags",
    ),
    "cache_image": PrivateCheck(
        "it expects a cache image to be still unloaded after an open; loading the root group loads that too",
        r"\A[^*]*\*FAILED\*\n[^\n]*mdci sb extension message not present",
    ),
}

SUITES = {
    "h5py": pytest_suite("h5py", least_passed=700),
    "h5netcdf": pytest_suite("h5netcdf", least_passed=300),
    "xarray": pytest_suite(
        "xarray.tests.test_backends",
        "xarray.tests.test_backends_datatree",
        keywords="TestNetCDF4 or TestH5NetCDF or TestGenericNetCDF4 or TestOpenMFDataset or TestDataArrayToNetCDF",
        least_passed=900,
    ),
    "pandas": pytest_suite("pandas.tests.io.pytables", least_passed=600),
    "tables": PythonSuite(("unittest", "tables.tests.test_suite.suite"), least_passed=5000),
    "hdf5": CSuite("hdf5", "libhdf5-dev", hdf5_checks, least_passed=6000, private_checks=PRIVATE_CHECKS_OF_HDF5),
    "netcdf": CSuite("netcdf", "libnetcdf-dev", netcdf_checks, least_passed=400),
}
