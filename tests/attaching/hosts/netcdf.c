/* Writes 6 records through netCDF, and names no HDF5 function. */
#include <netcdf.h>

int main(void)
{
    int file, time, data, error = nc_create("a.nc", NC_NETCDF4, &file);
    error |= nc_def_dim(file, "time", NC_UNLIMITED, &time);
    error |= nc_def_var(file, "data", NC_INT, 1, &time, &data);
    for (size_t record = 0; record < 6; record++)
        error |= nc_put_var1_int(file, data, &record, &time);
    return error || nc_close(file);
}
