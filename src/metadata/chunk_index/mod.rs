//! Finds a dataset's chunks by reading its index from the file, whichever of HDF5's kinds that is.
//!
//! Chunks are numbered in the index's own order. Each node then covers a range of numbers, and reading it tells of
//! chunks in that range, or of the nodes that cover its parts. What has been read is kept in a few bytes for each chunk,
//! where HDF5's cache takes some 300.

mod arrays;
mod new_tree;
mod nodes;
mod numbering;
mod old_tree;
mod places;
mod reader;
mod table;

pub use reader::Shape;
pub use table::ChunkIndex;
