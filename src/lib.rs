//! h5tame: preloaded under an HDF5 program, it serves chunked reads and writes, limits HDF5's caches, and says where
//! memory went.
//!
//! docs/architecture.md follows a call through these modules.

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
#[forbid(unsafe_code)]
mod storage;
mod system;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
