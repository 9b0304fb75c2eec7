//! What the program has open in one library, as far as we have seen.
//!
//! These are the program's ids. We hold none of our own between calls, since each would show in HDF5's counts and
//! keep a file open.

use std::collections::BTreeSet;
use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};

use super::callbacks::Callbacks;
use super::leaks::Leaks;
use super::serving::{Record, Serving};
use crate::hdf5::{ChunkCache, Dims, FileNumber, Id, ObjectKey};
use crate::ledger::{AccountId, FileNotes};
use crate::limits::appends::{Appends, Flushes};
use crate::limits::chunk_cache::Crowd;
use crate::limits::groups::{BusyGroups, Sampler};
use crate::limits::heap::TrimPace;
use crate::limits::metadata_cache::MetadataCache;
use crate::limits::pace::Pace;
use crate::settings::{Limit, Policy};

#[derive(Default)]
pub struct Open {
    pub handles: FxHashMap<Id, Handle>,
    pub files: FxHashMap<FileNumber, File>,
    pub by_descriptor: FxHashMap<RawFd, FileNumber>,
    pub datasets: FxHashMap<ObjectKey, Dataset>,
    /// Ids of files that have stayed open after a close. References may be all that holds them.
    pub lingering: FxHashSet<Id>,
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

    /// Calls so far that may have dirtied metadata, and that may have freed space. Links and virtual datasets lead
    /// into other files, so each counts against all.
    pub changes: u64,
    pub frees: u64,
    /// Whether any file has been durable since all were closed.
    pub has_flushed: bool,
    pub changes_at_fork: Option<u64>,
    /// Set in a forked child until its first call.
    pub is_inherited: bool,
    /// Flushed, writable files whose caches are lean. They need room before the next change.
    pub exposed: FxHashSet<FileNumber>,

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
    pub object_ids: FxHashSet<Id>,
    pub datasets: usize,
    pub account: Option<AccountId>,
    pub notes: FileNotes,
    /// The datasets that we serve, open or not, by address.
    pub records: FxHashMap<u64, Box<Record>>,

    /// The fields below are set once it is examined. A file that is only read, or that the program reached through
    /// a link, waits for that until it matters.
    pub is_examined: bool,
    pub is_writable: bool,
    /// Set if we act on the file: it uses the default driver, and nothing forbids it.
    pub descriptor: Option<RawFd>,

    /// Set if we size its metadata cache.
    pub cache: Option<MetadataCache>,
    pub is_lean: bool,

    pub flushes: Flushes,
    /// The library's counts at the last completed flush.
    pub changes_at_flush: Option<u64>,
    pub frees_at_flush: u64,
    pub owes_flush: bool,
    /// Whether we have stored a filtered chunk other than for a flush or a close.
    pub has_early_chunks: bool,
    /// Whether its objects close with its last id, once that has mattered.
    pub closes_strongly: Option<bool>,
    /// Whether it was open in the parent when this process was forked.
    pub is_parents: bool,
    pub looked_after_flush: Option<Instant>,

    pub groups: BusyGroups,
    pub has_converted_group: bool,
    /// Virtual datasets that were last closed too soon for a bound to repay its cost, and that cost.
    pub brief_virtuals: FxHashMap<u64, Duration>,
}

impl File {
    pub fn handles(&self) -> usize {
        self.file_ids.len() + self.object_ids.len()
    }

    /// Whether a kill could cost something that the program has been promised.
    pub fn is_durable(&self) -> bool {
        self.is_writable && self.flushes.begun > 0
    }
}

#[derive(Default)]
pub struct Dataset {
    pub ids: BTreeSet<Id>,
    pub layout: Layout,
    pub is_virtual: Option<bool>,
    pub has_transferred: bool,
    /// Known from its first change of extent, or from when appends are followed.
    pub extent: Option<Vec<u64>>,
    /// If we saw it created: its file's `flushes.begun` then.
    pub born: Option<u64>,
    /// Whether its elements may point into a global heap, once that has mattered.
    pub uses_global_heap: Option<bool>,

    pub writes: Writes,
    pub imposed: Option<Imposed>,
    /// For a virtual dataset: when it was opened, and how long bounding it takes.
    pub virtual_since: Option<(Instant, Duration)>,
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
