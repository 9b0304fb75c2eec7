// As blocked_library.c, through the C++ API. It exits with everything open. /data holds 0 to 34,999.
#include "blocking_thread.h"
#include <H5Cpp.h>
#include <cstdio>
#include <numeric>

int main()
{
    const hsize_t none = 0, unlimited = H5S_UNLIMITED, chunk = 1000, count = 10;
    H5::H5File file("a.h5", H5F_ACC_TRUNC);
    H5::DSetCreatPropList creation;
    creation.setChunk(1, &chunk);
    H5::DataSet series =
        file.createDataSet("data", H5::PredType::NATIVE_INT, H5::DataSpace(1, &none, &unlimited), creation);
    for (hsize_t at = 0; at < 35000; at += count) {
        if (at == 30000)
            block_hdf5(5);
        int values[count];
        std::iota(values, values + count, at);
        const hsize_t end = at + count;
        series.extend(&end);
        H5::DataSpace in_file = series.getSpace(), in_memory(1, &count);
        in_file.selectHyperslab(H5S_SELECT_SET, &count, &at);
        series.write(values, H5::PredType::NATIVE_INT, in_memory, in_file);
    }
    std::puts(unblock_hdf5() ? "passed" : "waited");
    exit(0);
}
