//! What the metadata that passes through the driver tells of a file, and what of it stock's cache would still hold.

use std::io;
use std::ops::Range;
use std::time::Instant;

use crate::KIB;
use crate::policy::blocks::{self, MetadataBlock};
use crate::policy::metadata_cache::MetadataCache;
use crate::policy::reloads::{LoadHistory, Reloads};
use crate::stats::AccountId;
use crate::storage::{ContentKind, KeptBlocks, STOCK_CACHE_BYTES, Snapshot};

/// A file's cache is looked at whenever this much more has been loaded into it, which is its smallest size.
const UPKEEP_BYTES: u64 = 256 * KIB;
/// The time of a larger read tells of copying, not of the storage.
const SMALL_READ: u64 = 16 * KIB;

/// A large heap of a group's names that has just been loaded.
pub struct LargeHeap {
    pub bytes: u64,
    pub file: AccountId,
    /// The account of the call that loaded it, and the heaps that were loaded after it on the way down a path.
    pub call: AccountId,
    pub later_heaps: usize,
}

/// What is known of the loads from all of a library's files.
#[derive(Default)]
pub struct AllLoads {
    pub history: LoadHistory,
    any_global_heap: bool,
    large_heap: Option<LargeHeap>,
}

impl AllLoads {
    pub fn has_any_global_heap(&self) -> bool {
        self.any_global_heap
    }

    pub fn set_large_heap(&mut self, heap: Option<LargeHeap>) {
        self.large_heap = heap;
    }

    pub fn note_small_heap(&mut self) {
        if let Some(large) = &mut self.large_heap {
            large.later_heaps += 1;
        }
    }

    pub fn take_large_heap(&mut self) -> Option<LargeHeap> {
        self.large_heap.take()
    }
}

/// A block of metadata that has been loaded.
pub struct Loaded {
    pub metadata: MetadataBlock,
    /// Whether a handler should look at the size of the file's cache.
    pub needs_upkeep: bool,
}

/// What has been loaded from one file.
#[derive(Default)]
pub struct Loads {
    pub reloads: Reloads,
    largest_name_heap: u64,
    has_global_heap: bool,
    /// Of the old chunk index.
    has_chunk_nodes: bool,
    /// HDF5 reads a large global heap in two steps. This is where the second will begin.
    rest_of_heap: Option<u64>,
}

impl Loads {
    /// For every read of the driver's, once.
    #[inline]
    pub fn is_rest_of_heap(&mut self, offset: u64) -> bool {
        self.rest_of_heap.take() == Some(offset)
    }

    /// For a block at this offset in the file with this serial number. `began` is set if the read was timed.
    #[inline]
    pub fn note(
        &mut self,
        all: &mut AllLoads,
        serial: u64,
        offset: u64,
        block: &[u8],
        began: Option<Instant>,
    ) -> Loaded {
        let metadata = blocks::describe(block);
        if metadata.bytes > block.len() as u64 {
            self.rest_of_heap = Some(offset + block.len() as u64);
        }
        self.largest_name_heap = self.largest_name_heap.max(metadata.name_heap);
        self.has_global_heap |= blocks::is_global_heap(block);
        self.has_chunk_nodes |= blocks::is_chunk_node(block);
        all.any_global_heap |= self.has_global_heap;

        if let Some(began) = began.filter(|_| metadata.bytes <= SMALL_READ) {
            self.reloads.timed(began.elapsed().as_nanos() as f64);
        }
        let steps_before = self.reloads.loaded_bytes() / UPKEEP_BYTES;
        let is_due = self.reloads.loaded(&mut all.history, (serial, offset), metadata);
        Loaded { metadata, needs_upkeep: is_due || self.reloads.loaded_bytes() / UPKEEP_BYTES > steps_before }
    }

    /// The largest heap of a group's names so far.
    pub fn largest_name_heap(&self) -> u64 {
        self.largest_name_heap
    }

    pub fn has_global_heap(&self) -> bool {
        self.has_global_heap
    }

    pub fn note_written_global_heap(&mut self) {
        self.has_global_heap = true;
    }

    /// Whether stock's cache has begun to take much memory for this file.
    pub fn are_costly(&self) -> bool {
        self.has_chunk_nodes || self.reloads.loaded_bytes() > STOCK_CACHE_BYTES
    }
}

/// Stands in for what stock's metadata cache would hold and our smaller one does not. Another process may have changed
/// those blocks on disk.
#[derive(Default)]
pub struct StockMetadata {
    /// The bytes of the blocks, which serve reloads.
    kept: Option<KeptBlocks>,
    /// Where they lie in a file that is being written, so that they can be frozen at a fork.
    snapshot: Option<Snapshot>,
    is_ours_smaller: bool,
}

impl StockMetadata {
    /// For a file that has just been opened, and whose cache we may come to size.
    pub fn begin(&mut self, is_writable: bool) {
        self.kept = Some(KeptBlocks::default());
        self.snapshot = is_writable.then(Snapshot::default);
    }

    /// For a file that is left to HDF5. What stock's cache would hold matters only if ours has held less.
    pub fn end_unless_needed(&mut self) {
        if !self.is_ours_smaller {
            self.kept = None;
            self.snapshot = None;
        }
    }

    pub fn is_ours_smaller(&self) -> bool {
        self.is_ours_smaller
    }

    pub fn note_ours_is_smaller(&mut self) {
        self.is_ours_smaller = true;
    }

    pub(super) fn follow(&mut self, cache: &MetadataCache, loads: u64, is_locked: bool) {
        if let Some(snapshot) = &mut self.snapshot {
            snapshot.set_stock_cache_bytes(cache.stock_size(loads));
        }
        // HDF5's lock keeps other writers out, so then the blocks only spare reads, and are not worth more memory.
        if let Some(kept) = &mut self.kept {
            kept.set_stock_cache_bytes(cache.stock_size(if is_locked { 0 } else { kept.misses() }));
        }
    }

    /// A block that is read for the second time, if stock would still have had it.
    #[inline]
    pub fn kept_block(&self, offset: u64, size: usize) -> Option<&[u8]> {
        if self.is_ours_smaller { self.kept.as_ref()?.get(offset, size) } else { None }
    }

    pub fn forget_kept_blocks(&mut self) {
        if let Some(kept) = &mut self.kept {
            kept.forget();
        }
    }

    /// For a block that has just come from the disk. After a fork, it may first be set back to what it was then.
    #[inline]
    pub fn note_read(&mut self, offset: u64, block: &mut [u8]) {
        if let Some(snapshot) = &mut self.snapshot {
            snapshot.patch(offset, block);
            snapshot.note(offset..offset + blocks::own_bytes(block));
        }
        if let Some(kept) = &mut self.kept {
            kept.keep(offset, block);
        }
    }

    #[inline]
    pub fn note_write(&mut self, range: Range<u64>, content: ContentKind) {
        self.forget_kept_blocks();
        if let Some(snapshot) = &mut self.snapshot {
            snapshot.note_write(range.clone());
            if content == ContentKind::Metadata {
                snapshot.note(range);
            }
        }
    }

    pub(super) fn freeze(&mut self, read: impl FnMut(u64, &mut [u8]) -> io::Result<()>) -> io::Result<()> {
        match &mut self.snapshot {
            Some(snapshot) if self.is_ours_smaller => snapshot.freeze(read),
            _ => Ok(()),
        }
    }
}
