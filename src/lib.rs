//! h5tame: preloaded under an HDF5 program, it serves chunked reads and writes, limits HDF5's caches, and says where
//! memory went.
//!
//! docs/architecture.md follows a call through these modules.

mod api;
mod attach;
mod capi;
#[forbid(unsafe_code)]
mod chunks;
mod dispatch;
mod filters;
mod handlers;
mod hdf5;
#[forbid(unsafe_code)]
mod policy;
#[forbid(unsafe_code)]
mod selection;
#[forbid(unsafe_code)]
mod settings;
mod state;
#[forbid(unsafe_code)]
mod stats;
#[forbid(unsafe_code)]
mod storage;
mod sys;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
