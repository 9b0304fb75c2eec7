//! A typed, safe view of one loaded libhdf5, which hides the differences between its versions.
//!
//! Our calls go straight to the real functions, never through the gate. A function that fails, or that this version
//! lacks, gives `None`, and the caller then leaves the matter to HDF5.

#[cfg(test)]
mod abi;
mod chunks;
mod datasets;
pub mod driver;
mod errors;
mod ffi;
mod files;
mod id_map;
mod mappings;
mod objects;
mod releases;
mod session;
mod spaces;
mod types;

pub use chunks::{ChunkBox, Content, DISCARD, Filter, Location, StoredChunk};
pub use datasets::{ChunkCache, Chunking, Region};
pub use errors::Errors;
pub use ffi::{CacheConfig, H5D_CHUNK_IDX_SINGLE, H5S_MAX_RANK, H5S_SCALAR, H5S_SELECT_SET, H5S_SIMPLE, Id, IdKind};
pub use files::{Intent, PlainFile, opens_for_swmr, opens_for_writing};
pub use id_map::{IdMap, IdSet};
pub use mappings::{Source, sources_of};
pub use objects::{FileNumber, ObjectKey};
pub use session::{Api, MayCallHdf5, Owned, Session};
pub use spaces::{Dims, SelectionKind, Slab, Space};

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Version(pub u32, pub u32, pub u32);

impl Version {
    /// From the library's banner, such as "HDF5 library version: 1.14.4-3". Asking the library would start it.
    pub fn from_banner(banner: &str) -> Option<Self> {
        let mut numbers = banner.split_once(": ")?.1.split(|c: char| !c.is_ascii_digit()).map(str::parse);
        Some(Self(numbers.next()?.ok()?, numbers.next()?.ok()?, numbers.next()?.ok()?))
    }

    pub fn is_supported(self) -> bool {
        (Self(1, 10, 0)..Self(3, 0, 0)).contains(&self)
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}
