//! The filters that a program brings, and szip. We ship no codec for them: we call the one that the program's own filter
//! function calls, in the program's copy of its library, and write the few bytes around it ourselves.
//!
//! The filter function itself cannot run on a worker. This is what the usual ones do, as h5py, hdf5plugin, PyTables,
//! netCDF, Debian and HDF5 have them:
//!
//! | Filter | Shared state | Calls to HDF5, or output | On damaged data |
//! |---|---|---|---|
//! | LZF | None | `H5open`, `H5Epush1` | Grows its buffer for as long as the data asks |
//! | LZ4 | None | Prints | Trusts every size, and reads past its input |
//! | Zstandard | None | netCDF's uses `H5allocate_memory`, and prints | hdf5plugin's returns the error code as a size |
//! | bitshuffle | OpenMP's threads, in some builds | `H5open`, `H5Epush1` | Trusts every size |
//! | Blosc | One compressor, lock and pool of threads | `H5Epush2`; netCDF's prints | Trusts the header |
//! | Blosc2 | `blosc2_init`, and a static buffer | `H5Epush2` | Calls `blosc2_destroy` under every other user |
//! | bzip2 | None | netCDF's uses `H5allocate_memory`; all print | Loops for ever if it is cut short |
//! | szip | None with libaec | Is a part of HDF5 | Trusts the size |
//!
//! Each also allocates its output and frees its input. The codecs beneath them have none of these faults, and decode
//! straight into the program's buffer. proof.rs shows that a function does what we take it to do.

mod bitshuffle;
mod blosc;
mod blosc2;
mod blosc2_blocks;
mod bzip2;
mod framing;
mod functions;
mod known;
mod lease;
mod lz4;
mod lzf;
mod proof;
mod refusal;
mod szip;
mod zstd;

pub use lease::Lease;
pub use proof::Proofs;
pub use refusal::Refusal;
