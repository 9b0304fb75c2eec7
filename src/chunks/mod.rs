//! The chunks that we hold for the whole process: clean ones that were read, and pending ones that were written.
//!
//! Nothing here calls HDF5. The handlers pass in what only it can tell, such as where a chunk lies.

mod balance;
pub mod cache;
mod ghosts;
mod held;
mod last_read;
mod pending;
mod read;
mod replacement;
mod staging;
mod unfiltered;
pub mod write_queue;

use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

pub use balance::Balance;
pub use pending::{Origin, PendingChunk, PendingChunks};
pub use read::{Source, read, read_held, read_held_run, read_stored};
pub use staging::Conversion;

use self::replacement::Serial;
use crate::filters::deflate;
use crate::hdf5::{ChunkBox, Dims, Filter, Id, ObjectKey};
use crate::selection::{BufferLayout, ChunkKey, Grid, Selection};
use crate::stats::Meter;
use crate::sys::bytes::Memory;
use crate::sys::lock::Lock;
use crate::sys::lock_order::Rank;

/// A dataset's file, as any thread may read it.
pub trait FileBytes: Send + Sync {
    /// Gives what HDF5 would read there, with the writes that have not reached the disk.
    fn read(&self, offset: u64, into: &mut [u8]) -> Option<()>;
    /// Whether cached chunks are sure to be what the file holds. If not, only the turn's holder can find out.
    fn is_unchanged(&self) -> bool;
}

/// What never changes about a chunked dataset while its file is open.
pub struct Format {
    pub grid: Grid,
    pub element_bytes: usize,
    pub chunk_bytes: usize,
    /// `None` if only HDF5 can apply them.
    pub filters: Option<Vec<Filter>>,
    /// An element that was never written. Empty if it is all zeros.
    pub fill_value: Vec<u8>,
    /// Whether a chunk that does not exist reads as blank. If not, HDF5 leaves the program's buffer alone.
    pub fills_missing_chunks: bool,
    pub descriptor: RawFd,
    pub file: Box<dyn FileBytes>,
    /// How many bytes of its chunks HDF5's own cache would hold.
    pub stock_cache: u64,
    pub allocates_early: bool,
    pub has_single_chunk_index: bool,
    pub is_writable: bool,
}

impl Format {
    #[inline]
    pub fn is_unfiltered(&self) -> bool {
        self.filters.as_ref().is_some_and(Vec::is_empty)
    }

    /// Whether it has no filter that takes much longer than a copy.
    pub fn has_cheap_filters(&self) -> bool {
        self.filters.as_ref().is_some_and(|filters| !filters.iter().any(|filter| matches!(filter, Filter::Deflate(_))))
    }

    pub fn chunk_box<'a>(&'a self, key: ChunkKey, extent: &'a [u64]) -> ChunkBox<'a> {
        let offset = self.grid.offset(key);
        ChunkBox { extent, shape: &self.grid.shape, clipped: self.grid.clipped(&offset, extent), offset }
    }

    /// `bytes` begins and ends between two elements.
    pub fn fill(&self, bytes: &mut [u8]) {
        if self.fill_value.is_empty() || bytes.is_empty() {
            return bytes.fill(0);
        }
        let mut done = self.fill_value.len();
        bytes[..done].copy_from_slice(&self.fill_value);
        while done < bytes.len() {
            bytes.copy_within(..done.min(bytes.len() - done), done);
            done *= 2;
        }
    }
}

/// A dataset whose reads and writes we serve. It may outlive the program's handles.
pub struct ServedDataset {
    serial: Serial,
    pub key: ObjectKey,
    pub format: Format,
    pub state: Lock<DatasetState>,
    pub deflate: deflate::Choice,
    /// How many of its chunks are in the write queue.
    pub queued: AtomicU32,
    /// Set once a chunk could not be stored.
    pub has_failed: AtomicBool,
    /// Set if a panic may have left its pending writes half changed.
    pub is_doubtful: AtomicBool,
}

/// Makes a dataset doubtful if a panic drops it.
pub struct Handling<'a>(&'a ServedDataset);

impl Drop for Handling<'_> {
    #[inline]
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.is_doubtful.store(true, Relaxed);
        }
    }
}

#[derive(Default)]
pub struct DatasetState {
    /// As the program knows it. HDF5 may not have been told of the latest growth.
    pub extent: Dims,
    /// Whether a call that does not hold the turn may read it, or write to it.
    pub allows_fast_reads: bool,
    pub allows_fast_writes: bool,
    /// A type in memory that needs no conversion, and the library's count of changes to types when that was so.
    pub same_type: Option<(Id, u64)>,
    /// The same for one that does.
    pub other_type: Option<((Id, u64), OtherType)>,
    pub balance: Balance,
    pub meter: Option<Arc<Meter>>,
    pub pending: PendingChunks,
    /// No chunk beyond this one exists, on disk or in the queue. The extent is no such bound: `H5Dwrite_chunk` accepts
    /// a chunk that begins at its end, and no shrink removes that. So only a dataset that we saw empty has one.
    pub frontier: Option<ChunkKey>,
    /// Whether the cache may hold any of its chunks.
    pub has_clean: bool,
    pub last_read: last_read::LastRead,
    streak: unfiltered::Streak,
}

/// A type in memory that is not the dataset's, and that we can have converted.
#[derive(Clone, Copy)]
pub struct OtherType {
    pub bytes: usize,
    /// Whether both are numbers. Converting anything else needs to know what the target holds.
    pub are_numbers: bool,
    /// Those of the dataset's type.
    pub members: u64,
}

/// One read or write: its elements in the dataset, and in the program's buffer.
pub struct Plan<'a> {
    pub selection: Selection,
    pub layout: BufferLayout,
    pub memory: Memory<'a>,
    /// In memory.
    pub element_bytes: usize,
}

impl ServedDataset {
    pub fn new(key: ObjectKey, format: Format) -> Self {
        static LAST: AtomicU64 = AtomicU64::new(0);
        let state = Lock::new(Rank::Dataset, DatasetState::default());
        let (deflate, queued, has_failed, is_doubtful) = Default::default();
        Self {
            serial: Serial(LAST.fetch_add(1, Relaxed)),
            key,
            format,
            state,
            deflate,
            queued,
            has_failed,
            is_doubtful,
        }
    }

    /// To be held while its pending writes are changed.
    #[inline]
    pub fn handling(&self) -> Handling<'_> {
        Handling(self)
    }

    pub fn has_clean_chunks(&self) -> bool {
        cache::holds_any_of(self.serial)
    }

    pub fn drop_clean_chunks(&self, state: &mut DatasetState) {
        if std::mem::take(&mut state.has_clean) {
            cache::forget(self.serial);
        }
    }

    /// Begins to gather writes to a chunk. A clean copy of it saves loading it later.
    pub fn begin_chunk(&self, state: &mut DatasetState, key: ChunkKey, origin: Origin) {
        let clean = state.has_clean.then(|| cache::remove(self.serial, key)).flatten();
        let image = clean.and_then(Arc::into_inner).filter(|chunk| !chunk.is_empty());
        state.balance.began_chunk(&self.format, origin);
        state.pending.begin(key, origin, image, &state.meter);
    }
}

impl DatasetState {
    #[inline]
    pub fn close_fast_path(&mut self) {
        self.allows_fast_reads = false;
        self.allows_fast_writes = false;
    }

    #[inline]
    pub fn is_beyond_frontier(&self, key: ChunkKey) -> bool {
        Some(key) > self.frontier
    }

    /// Whether a new extent is valid, and nowhere smaller.
    #[inline]
    pub fn may_grow_to(&self, format: &Format, extent: &[u64]) -> bool {
        extent.len() == self.extent.len()
            && extent.iter().zip(&self.extent).all(|(new, old)| new >= old)
            && format.grid.has_keys_for(extent)
    }

    #[inline]
    pub fn count(&self, change: impl Fn(&mut crate::stats::Counters)) {
        if let Some(meter) = &self.meter {
            meter.add(change);
        }
    }
}
