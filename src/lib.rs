//! h5tame: preloaded under an HDF5 program, it serves chunked reads and writes, limits HDF5's caches, and says where
//! memory went.
//!
//! These are its layers. Each uses only those above it, as tests/structure/ checks. docs/contributing.md follows a
//! write and a read through them.

// The kernel and the C library: locks, clock, buffers, heaps, ELF, signals.
mod sys;

// The environment variables.
#[forbid(unsafe_code)]
mod settings;

// Our own calls to one libhdf5.
mod hdf5;

// A file's bytes: what is held between flushes, the journal, and recovery.
#[forbid(unsafe_code)]
mod storage;

// HDF5's structures in a file, where we read them ourselves: chunk indexes and virtual datasets' mappings.
#[forbid(unsafe_code)]
mod metadata;

// Selections, and the grid of chunks.
#[forbid(unsafe_code)]
mod selection;

// Codecs, and the workers that run them.
mod filters;

// How large each cache should be, and when to act.
#[forbid(unsafe_code)]
mod policy;

// Counters, findings and the log.
#[forbid(unsafe_code)]
mod stats;

// The chunks that we hold: the cache, reads, pending writes and the write queue.
#[deny(unsafe_code)]
mod chunks;

// What each of HDF5's functions does, and its typed arguments.
mod api;

// What we remember about one library.
mod state;

// What we do before and after each call.
mod handlers;

// The way of one call through the handlers, the fast path, and the life cycle.
mod dispatch;

// How calls reach us: the loader, the gate and the hooks.
mod attach;

// The functions of include/h5tame.h.
mod capi;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
