//! h5tame: preloaded under an HDF5 program, it limits HDF5's caches and says where memory went.
//!
//! docs/architecture.md follows a call through these modules.

#[cfg(not(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64")))]
compile_error!("h5tame supports only x86-64 Linux with glibc");

mod attach;
mod capi;
#[forbid(unsafe_code)]
mod chunks;
mod hdf5;
mod intercept;
#[forbid(unsafe_code)]
mod ledger;
#[forbid(unsafe_code)]
mod limits;
mod queue;
#[forbid(unsafe_code)]
mod settings;
mod system;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
