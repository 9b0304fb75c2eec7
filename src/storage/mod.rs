//! A file's bytes, underneath HDF5: what is held back between flushes, how it is committed, and what is remembered.
//!
//! HDF5 has no journal. It rewrites a file in place whenever its caches overflow, so a kill between two flushes can
//! tear what the first one stored. A [`JournaledFile`] prevents that by holding back every write that would change
//! the file as it was last flushed. docs/reference/journal.md describes the whole design.
//!
//! Nothing here knows HDF5's API, and all of it is tested without HDF5.

mod commit;
mod extents;
mod forks;
pub mod format;
mod journaled;
mod kept;
mod overlay;
mod snapshot;
mod stamp;
#[cfg(test)]
mod tests;

pub use journaled::{ContentKind, JournaledFile};
pub use kept::{KeptBlocks, STOCK_CACHE_BYTES};
pub use overlay::Overlay;
pub use snapshot::Snapshot;
pub use stamp::{Change, Stamp, StampWatch};
