! Writes 4 times through the Fortran API.
program fortran
  use hdf5
  implicit none
  integer(hid_t) :: file, space, data
  integer(hsize_t) :: dims(1) = [5]
  integer :: values(5) = [1, 2, 3, 4, 5], error, i

  call h5open_f(error)
  call h5fcreate_f("a.h5", H5F_ACC_TRUNC_F, file, error)
  call h5screate_simple_f(1, dims, space, error)
  call h5dcreate_f(file, "data", H5T_NATIVE_INTEGER, space, data, error)
  do i = 1, 4
    call h5dwrite_f(data, H5T_NATIVE_INTEGER, values, dims, error)
  end do
  call h5dclose_f(data, error)
  call h5fclose_f(file, error)
  if (error /= 0) stop 1
end program
