/* appenders.c on one thread, through HDF5's C++ API, whose objects make calls of their own.
 *
 * Options: those of readings.h
 */
#include "readings.h"
#include <H5Cpp.h>
#include <vector>

class Series {
  public:
    Series(H5::H5File &file, int f, int d)
        : readings(new_readings(f, d)), rank(readings.columns > 1 ? 2 : 1), columns(readings.columns),
          type(readings.is_int ? H5::PredType::NATIVE_INT : H5::PredType::NATIVE_DOUBLE)
    {
        hsize_t dims[2] = {0, columns}, max[2] = {H5S_UNLIMITED, columns}, chunk[2] = {hsize_t(chunk_rows), columns};
        H5::DSetCreatPropList dcpl;
        dcpl.setChunk(rank, chunk);
        if (gzip_level)
            dcpl.setDeflate(gzip_level);
        dataset = file.createDataSet("series" + std::to_string(d), type, H5::DataSpace(rank, dims, max), dcpl);
    }

    void append(void *data)
    {
        sample(&readings, data);
        hsize_t start[2] = {readings.rows, 0}, count[2] = {hsize_t(n_rows), columns};
        hsize_t dims[2] = {readings.rows += n_rows, columns};
        dataset.extend(dims);
        H5::DataSpace file_space = dataset.getSpace();
        file_space.selectHyperslab(H5S_SELECT_SET, count, start);
        dataset.write(data, type, H5::DataSpace(rank, count), file_space);
    }

  private:
    Readings readings;
    int rank;
    hsize_t columns;
    const H5::PredType &type;
    H5::DataSet dataset;
};

static void log_readings()
{
    std::vector<H5::H5File> files;
    std::vector<Series> series;
    std::vector<double> data(MAX_COLUMNS * n_rows);
    for (int f = 0; f < n_files; f++) {
        files.emplace_back(file_path(0, f, "h5"), H5F_ACC_TRUNC);
        for (int d = 0; d < n_datasets; d++)
            series.emplace_back(files.back(), f, d);
    }
    for (int a = 0; a < n_appends; a++)
        for (Series &s : series)
            s.append(data.data());
}

int main(int argc, char **argv)
{
    begin(argc, argv);
    read_options(1);
    log_readings();
    return finish(0, "");
}
