//! The filtered chunks that stock's cache would hold, as they were stored, for a file that is only read.
//!
//! Another process may rewrite such a chunk somewhere else, and put other data in its place. The reader's index is
//! stale and still points there. Stock gives the right values for as long as its cache has the chunk. So when the file
//! changes, and before it is left to HDF5, we have HDF5 load these chunks from the bytes that we kept.
//!
//! A reader with HDF5's lock keeps out all writers but those that have locking off. It then pays only for the chunks
//! that such a writer moves by appending: the unfinished ones.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use crate::chunks::{BATCH_CHUNKS, FileBytes};
use crate::hdf5::{Chunking, Dims, StoredChunk};
use crate::metadata::Blocks;
use crate::policy::budget::Charge;
use crate::sys::lock::Lock;
use crate::sys::lock_order::Rank;

pub struct RecentChunk {
    /// In the dataset, and in the file.
    pub offset: Dims,
    pub address: u64,
    bytes: u64,
    /// Empty until it has been read, and if the budget has no room.
    pub stored: Vec<u8>,
    is_wanted: bool,
    charge: Charge,
}

/// Those of one dataset. Clones share them.
#[derive(Clone)]
pub struct RecentChunks {
    /// The oldest first.
    chunks: Arc<Lock<VecDeque<RecentChunk>>>,
    /// How many stock's cache holds.
    capacity: usize,
    /// A chunk is kept if its offset is this one, or beyond it, along any axis.
    wanted_from: Dims,
}

/// From where on the chunks of a dataset in a read-only file may move. `None` if none may.
pub fn first_that_may_move(chunking: &Chunking, is_locked: bool) -> Option<Dims> {
    let first_along = |axis: usize| {
        let (length, side) = (chunking.extent[axis], chunking.shape[axis]);
        let is_unfinished = length < chunking.max_dims[axis] && !length.is_multiple_of(side);
        match (is_locked, is_unfinished) {
            (false, _) => 0,
            (true, true) => length / side * side,
            (true, false) => u64::MAX,
        }
    };
    if !chunking.is_filtered {
        return None;
    }
    let first: Dims = (0..chunking.shape.len()).map(first_along).collect();
    if first.iter().all(|&index| index == u64::MAX) { None } else { Some(first) }
}

impl RecentChunks {
    pub fn new(capacity: usize, wanted_from: Dims) -> Self {
        Self { chunks: Arc::new(Lock::new(Rank::RecentChunks, VecDeque::new())), capacity, wanted_from }
    }

    fn wants(&self, offset: &[u64]) -> bool {
        offset.iter().zip(&self.wanted_from).any(|(index, first)| index >= first)
    }

    /// For a chunk that is about to be read.
    fn located(&self, offset: &[u64], StoredChunk { address, bytes, .. }: StoredChunk) {
        let is_wanted = self.wants(offset);
        let mut chunks = self.chunks.lock();
        // The others matter only in that they push wanted ones out.
        if !is_wanted && chunks.is_empty() {
            return;
        }
        let charge = Charge::default();
        chunks.push_back(RecentChunk { offset: offset.into(), address, bytes, stored: Vec::new(), is_wanted, charge });
        while chunks.len() > self.capacity || chunks.front().is_some_and(|chunk| !chunk.is_wanted) {
            chunks.pop_front();
        }
    }

    /// For bytes that have been read at an address. They are those of one chunk that has just been located, or of several.
    fn keep(&self, address: u64, bytes: &[u8]) {
        let mut chunks = self.chunks.lock();
        let mut left = bytes.len();
        for chunk in chunks.iter_mut().rev().take(BATCH_CHUNKS) {
            let start = chunk.address.checked_sub(address);
            let Some(stored) = start.and_then(|start| bytes.get(start as usize..)?.get(..chunk.bytes as usize)) else {
                continue;
            };
            if chunk.is_wanted && chunk.charge.affordable() >= chunk.bytes {
                chunk.charge.set(chunk.bytes);
                chunk.stored = stored.to_vec();
            }
            left = left.saturating_sub(stored.len());
            if left == 0 {
                return;
            }
        }
    }

    /// Stock's cache ends with the dataset's last handle.
    pub fn clear(&self) {
        *self.chunks.lock() = VecDeque::new();
    }

    /// Removes them, and gives those whose bytes we have.
    pub fn take_kept(&self) -> impl Iterator<Item = RecentChunk> + use<> {
        std::mem::take(&mut *self.chunks.lock()).into_iter().filter(|chunk| !chunk.stored.is_empty())
    }

    /// A file whose reads are kept here.
    pub fn keeping_reads_of(&self, file: Box<dyn FileBytes>) -> Box<dyn FileBytes> {
        Box::new(KeepingFile { file, recent: self.clone() })
    }
}

struct KeepingFile {
    file: Box<dyn FileBytes>,
    recent: RecentChunks,
}

impl Blocks for KeepingFile {
    fn length(&self) -> io::Result<u64> {
        self.file.length()
    }

    fn read_block(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.file.read_block(offset, into)
    }

    fn read_node(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.file.read_node(offset, into)
    }
}

impl FileBytes for KeepingFile {
    fn read(&self, address: u64, into: &mut [u8]) -> io::Result<()> {
        self.file.read(address, into)?;
        self.recent.keep(address, into);
        Ok(())
    }

    fn is_unchanged(&self) -> bool {
        self.file.is_unchanged()
    }

    fn keeps_stored(&self, offset: &[u64]) -> bool {
        self.recent.wants(offset)
    }

    fn note_load(&self, offset: &[u64], stored: StoredChunk, bytes: &[u8]) {
        self.recent.located(offset, stored);
        if !bytes.is_empty() {
            self.recent.keep(stored.address, bytes);
        }
    }
}
