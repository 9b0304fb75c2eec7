// Writes 3 times through the C++ API, the last after an exception has passed out of a callback and over the gate.
#include <H5Cpp.h>
#include <stdexcept>
#include <unistd.h>

int main()
{
    int values[4] = {1, 2, 3, 4};
    hsize_t length = 4;
    H5::H5File file("a.h5", H5F_ACC_TRUNC);
    H5::DataSet data = file.createDataSet("data", H5::PredType::NATIVE_INT, H5::DataSpace(1, &length));
    data.write(values, H5::PredType::NATIVE_INT);
    data.write(values, H5::PredType::NATIVE_INT);
    try {
        auto leave = [](void *, hid_t, unsigned, const hsize_t *, void *) -> herr_t { throw std::runtime_error("out"); };
        H5Diterate(values, H5T_NATIVE_INT, data.getSpace().getId(), leave, nullptr);
        return 1;
    } catch (const std::runtime_error &) {
        data.write(values, H5::PredType::NATIVE_INT);
    }
    _exit(0); // HDF5 itself complains when it shuts down after an exception
}
