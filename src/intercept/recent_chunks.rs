//! The filtered chunks that stock's cache would hold, as they were stored, for a file that is only read.
//!
//! Another process may rewrite such a chunk somewhere else, and put other data in its place. The reader's index is
//! stale and still points there. Stock gives the right values for as long as its cache has the chunk. So when the file
//! changes, and before it is left to HDF5, we have HDF5 load these chunks from the bytes that we kept.
//!
//! A reader with HDF5's lock keeps out all writers but those that have locking off. It then pays only for the chunks
//! that such a writer moves by appending: the unfinished ones.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Work;
use crate::chunks::budget::Charge;
use crate::chunks::{FileBytes, Served};
use crate::hdf5::{ChunkBox, Chunking, Dims, FileNumber, Id};
use crate::storage::Overlay;
use crate::system::bytes::Buffer;
use crate::system::lock::Lock;

struct RecentChunk {
    corner: Dims,
    offset: u64,
    is_wanted: bool,
    /// Empty until it has been read, and if the budget has no room.
    stored: Vec<u8>,
    charge: Charge,
}

/// Those of one dataset. Clones share them.
#[derive(Clone)]
pub struct RecentChunks {
    /// The oldest first.
    chunks: Arc<Lock<VecDeque<RecentChunk>>>,
    /// How many stock's cache holds.
    capacity: usize,
    /// A chunk is kept if its corner is at this one, or beyond it, along any axis.
    wanted_from: Dims,
}

/// From where on the chunks of a dataset in a read-only file may move. `None` if none may.
pub fn first_that_may_move(chunking: &Chunking, is_locked: bool) -> Option<Dims> {
    let first_along = |axis: usize| {
        let (length, side) = (chunking.extent[axis], chunking.shape[axis]);
        let is_unfinished = length < chunking.most[axis] && !length.is_multiple_of(side);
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
    first.iter().any(|&index| index < u64::MAX).then_some(first)
}

impl RecentChunks {
    pub fn new(capacity: usize, wanted_from: Dims) -> Self {
        Self { chunks: Arc::default(), capacity, wanted_from }
    }

    pub fn wants(&self, corner: &[u64]) -> bool {
        corner.iter().zip(&self.wanted_from).any(|(index, first)| index >= first)
    }

    /// For a chunk that is about to be read.
    pub fn located(&self, corner: &[u64], offset: u64) {
        let (is_wanted, mut chunks) = (self.wants(corner), self.chunks.lock());
        // The others matter only in that they push wanted ones out.
        if !is_wanted && chunks.is_empty() {
            return;
        }
        let (corner, stored, charge) = (corner.into(), Vec::new(), Charge::default());
        chunks.push_back(RecentChunk { corner, offset, is_wanted, stored, charge });
        while chunks.len() > self.capacity || chunks.front().is_some_and(|chunk| !chunk.is_wanted) {
            chunks.pop_front();
        }
    }

    /// Stock's cache ends with the dataset's last handle.
    pub fn clear(&self) {
        *self.chunks.lock() = VecDeque::new();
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

impl FileBytes for KeepingFile {
    fn read(&self, offset: u64, into: &mut [u8]) -> Option<()> {
        self.file.read(offset, into)?;
        let mut chunks = self.recent.chunks.lock();
        if let Some(chunk) = chunks.iter_mut().rfind(|chunk| chunk.offset == offset)
            && chunk.is_wanted
            && chunk.charge.affordable() >= into.len() as u64
        {
            chunk.charge.set(into.len() as u64);
            chunk.stored = into.to_vec();
        }
        Some(())
    }

    fn is_unchanged(&self) -> bool {
        self.file.is_unchanged()
    }
}

impl Work<'_> {
    /// For a file that something else has just written to, or in which HDF5 is to take over a dataset.
    pub fn hand_over_recent_chunks(&mut self, number: FileNumber) {
        let Some(file) = self.open.files.get(&number) else { return };
        for record in file.records.values() {
            let (Some(recent), Some(id)) = (&record.recent, self.handle_of(record.served.key)) else { continue };
            let chunks = std::mem::take(&mut *recent.chunks.lock());
            for chunk in chunks.iter().filter(|chunk| !chunk.stored.is_empty()) {
                self.load_into_hdf5(id, &record.served, &record.stored_extent, chunk);
            }
        }
    }

    /// If this fails, the program's own read finds out why.
    fn load_into_hdf5(&self, id: Id, served: &Served, extent: &[u64], chunk: &RecentChunk) -> Option<()> {
        let (format, disk) = (&served.format, &self.library.disk);
        let (mut view, mut decoded) = (Overlay::default(), Buffer::of(format.chunk_bytes)?);
        view.write(chunk.offset, &chunk.stored).ok()?;
        disk.may_patch_reads.store(true, Relaxed);
        disk.with(Some(format.descriptor), |seen| seen.views.push(view))?;
        let (shape, corner) = (&format.grid.shape, chunk.corner.clone());
        let place = ChunkBox { extent, shape, clipped: format.grid.clipped(&corner, extent), corner };
        let outcome = self.hdf5.transfer_chunk(id, place, &mut decoded, false);
        disk.with(Some(format.descriptor), |seen| seen.views.pop());
        outcome.ok()
    }
}
