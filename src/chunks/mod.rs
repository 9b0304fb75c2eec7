//! The chunks that we hold for the whole process: clean ones that were read, and pending ones that were written.
//!
//! Nothing here calls HDF5. The handlers pass in what only it can tell, such as where a chunk lies.

mod balance;
pub mod cache;
mod closed;
mod dataset;
mod deliver;
mod error;
mod format;
mod ghosts;
mod held;
mod hits;
mod last_read;
mod load;
mod pending;
mod pending_chunk;
mod plan;
mod read;
mod reopening;
mod replacement;
mod staging;
#[cfg(test)]
mod tests;
mod unfiltered;
pub mod write_queue;

pub use dataset::{DatasetState, OtherType, ServedDataset};
pub use error::ChunkError;
pub use format::{FileBytes, Format};
pub use hits::{read_held, read_held_run};
pub use load::read_stored;
pub use pending_chunk::{Origin, PendingChunk};
pub use plan::Plan;
pub use read::{ChunkSource, read};
pub use reopening::Reopenings;
pub use staging::Conversion;
