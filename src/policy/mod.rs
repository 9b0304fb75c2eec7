//! Policy: how large each of HDF5's caches should be, and when to act. Nothing here calls HDF5.
//!
//! docs/limits.md gives the facts about HDF5 that these rules rest on.

pub mod appends;
pub mod backoff;
pub mod blocks;
pub mod budget;
pub mod chunk_cache;
pub mod groups;
pub mod heap;
pub mod metadata_cache;
pub mod pace;
pub mod reloads;
