"""The suites of HDF5 and its clients, and how to select the tests in each that use HDF5."""

from c_suite import CSuite, hdf5_checks, netcdf_checks
from python_suite import PythonSuite


def pytest_suite(*modules, least_passed, keywords=""):
    """Leaves out the tests that use the network. Only Python's output is captured, so h5tame's warnings show."""
    keywords = f"({keywords}) and not ros3" if keywords else "not ros3"
    options = ("-q", "-c", "/dev/null", "-p", "no:cacheprovider", "--capture=sys", "-m", "not network", "-k", keywords)
    return PythonSuite(("pytest", *options, "--pyargs", *modules), least_passed)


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
    "hdf5": CSuite("hdf5", "libhdf5-dev", hdf5_checks, least_passed=0),
    "netcdf": CSuite("netcdf", "libnetcdf-dev", netcdf_checks, least_passed=0),
}
