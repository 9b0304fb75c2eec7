//! What the program has open in one library, as far as we have seen.
//!
//! These are the program's ids. We hold none of our own between calls, since each would show in HDF5's counts and
//! keep a file open.

use std::collections::BTreeSet;
use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::callbacks::Callbacks;
use super::leaks::Leaks;
use super::serving::{Record, Serving};
use crate::hdf5::{ChunkCache, Dims, FileNumber, Id, IdMap, IdSet, ObjectKey};
use crate::ledger::{AccountId, FileNotes};
use crate::limits::appends::Appends;
use crate::limits::chunk_cache::Crowd;
use crate::limits::groups::{BusyGroups, Sampler};
use crate::limits::heap::TrimPace;
use crate::limits::metadata_cache::MetadataCache;
use crate::limits::pace::Pace;
use crate::settings::{Limit, Policy};

#[derive(Default)]
pub struct Open {
    pub handles: IdMap<Handle>,
    pub files: FxHashMap<FileNumber, File>,
    pub by_descriptor: FxHashMap<RawFd, FileNumber>,
    pub datasets: FxHashMap<ObjectKey, Dataset>,
    /// Ids of files that have stayed open after a close. References may be all that holds them.
    pub lingering: IdSet,
    pub serving: Serving,
    pub callbacks: Callbacks,
    pub leaks: Leaks,

    /// The settings, and their revision. `None` before the first call on a file, and after `H5close`.
    pub policy: Option<Policy>,
    pub revision: Option<u32>,
    /// Whether the default access list has been seen to open files without a VOL connector.
    pub default_is_native: bool,
    /// Whether a parallel build has opened a file with a driver other than the default, which may wrap MPI-IO.
    pub may_hide_mpi: bool,
    /// Why every file is only counted, until all are closed.
    pub passive: Option<&'static str>,

    /// Set in a forked child until its first call, and whether that found files that are open for writing.
    pub is_inherited: bool,
    pub has_inherited_files: bool,
    /// Whether a virtual dataset has been written to while any file had committed data.
    pub has_written_virtual: bool,
    /// Whether the program has called `H5Dread_multi` or `H5Dwrite_multi`.
    pub has_transferred_many: bool,
    /// The chunk that was last looked up in order to let it be overwritten.
    pub last_found_chunk: Option<(ObjectKey, crate::chunks::ChunkKey)>,

    /// What we gave to virtual datasets, whose sources inherit it.
    pub inherited: Vec<Imposed>,
    /// The program's own limits.
    pub free_lists: Option<[i32; 6]>,
    pub links: Sampler,
    pub file_crowd: Crowd,
    pub dataset_crowd: Crowd,
    pub pace: TrimPace,
    pub calls: u32,
    pub next_round: Option<Instant>,
    /// For the paths of datasets.
    pub search_time: Pace,
}

/// An id of a file or a dataset, or of a group while calls are counted.
pub struct Handle {
    pub file: FileNumber,
    /// A dataset's address.
    pub dataset: Option<u64>,
    pub naming: Naming,
    /// Open for as long as the handle. The library's, if calls have not been counted.
    pub account: AccountId,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Naming {
    /// HDF5 knows the path.
    Known,
    /// HDF5 would have to search for it.
    Unknown,
    Anonymous,
}

impl Open {
    /// Whether the unused pages of files' hash tables go back to the system.
    pub fn thins_file_tables(&self) -> bool {
        self.policy.is_some_and(|policy| policy.metadata_cache == Limit::Auto)
    }

    /// As a list apart, so that the files can be changed on the way through it.
    pub fn file_numbers(&self) -> Vec<FileNumber> {
        self.files.keys().copied().collect()
    }
}

impl Handle {
    #[inline]
    pub fn key(&self) -> Option<ObjectKey> {
        self.dataset.map(|address| ObjectKey { file: self.file, address })
    }
}

#[derive(Default)]
pub struct File {
    pub file_ids: Vec<Id>,
    pub ids_seen: u64,
    pub object_ids: IdSet,
    pub datasets: usize,
    pub account: Option<AccountId>,
    pub notes: FileNotes,
    /// The datasets that we serve, open or not, by address.
    pub records: FxHashMap<u64, Box<Record>>,

    /// The fields below are set once it is examined. A file that is only read, or that the program reached through
    /// a link, waits for that until it matters.
    pub is_examined: bool,
    /// Whether its metadata cache is left as it is for now.
    pub keeps_stock_cache: bool,
    pub is_writable: bool,
    /// Set if it uses the default driver. We act on it unless `notes` say why not.
    pub descriptor: Option<RawFd>,
    /// Whether it existed before, or the program has flushed it.
    pub has_flushed_data: bool,
    /// Set if we size its metadata cache.
    pub cache: Option<MetadataCache>,
    /// How much more may be written to it before we look again whether its disk has room.
    pub room_on_disk: u64,

    /// Whether we have stored a filtered chunk other than for a flush or a close.
    pub has_early_chunks: bool,
    /// Whether its objects close with its last id, once that has mattered.
    pub closes_strongly: Option<bool>,

    pub groups: BusyGroups,
    /// Virtual datasets that were last closed too soon for a bound to repay its cost, and that cost.
    pub brief_virtuals: FxHashMap<u64, Duration>,
}

impl File {
    pub fn handles(&self) -> usize {
        self.file_ids.len() + self.object_ids.len()
    }
}

#[derive(Default)]
pub struct Dataset {
    pub ids: BTreeSet<Id>,
    pub layout: Layout,
    pub is_virtual: Option<bool>,
    pub has_transferred: bool,
    /// So many more transfers are left to HDF5 before it is examined.
    pub spared_transfers: u32,
    pub was_resized: bool,
    /// Known once it has been examined, or appends to it are followed.
    pub extent: Option<Vec<u64>>,
    pub was_created: bool,
    pub place: Place,

    pub writes: Writes,
    pub imposed: Option<Imposed>,
    /// For a virtual dataset: when it was opened, and how long bounding it takes.
    pub virtual_since: Option<(Instant, Duration)>,
}

/// Where the data of a dataset lies that we do not serve, once a write has made that matter.
#[derive(Clone, Default, PartialEq)]
pub enum Place {
    #[default]
    Unknown,
    /// In one range of the file, and with elements that point nowhere else.
    Contiguous(std::ops::Range<u64>),
    Virtual,
    Other,
}

/// What an examination for serving has found.
#[derive(Default, PartialEq)]
pub enum Layout {
    #[default]
    Unknown,
    NotChunked,
    /// Chunked, in a file that is only counted.
    Stored,
    /// With the shape of a chunk.
    Chunked(Dims),
}

#[derive(Default)]
pub enum Writes {
    #[default]
    None,
    /// It takes a second one to be worth a look.
    Some,
    Appends(Box<Appends>),
    Other,
}

/// A chunk cache that we put in place of the program's.
#[derive(Clone, Copy, PartialEq)]
pub struct Imposed {
    pub ours: ChunkCache,
    /// What the dataset's access list would have shown.
    pub shown: ChunkCache,
}
