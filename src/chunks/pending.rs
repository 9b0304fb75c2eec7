//! Writes that have been gathered for a dataset's chunks, and when each chunk is due to leave.
//!
//! A chunk starts as the *runs* that were written, so that it takes memory only for those. It becomes an *image* of
//! the whole chunk when it is read, or when its runs would take more.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Format;
use super::held::Held;
use crate::policy::budget::OVERHEAD;
use crate::selection::{BufferLayout, ChunkKey, Piece, Run};
use crate::stats::Meter;
use crate::sys::bytes::{Memory, Rows};

/// Smaller steps of growth would cost more in calls than they save.
const LEAST_GROWTH: usize = 256;
/// From this size on, a block has whole pages that take no memory until they are written.
const PAGED: usize = 64 << 10;
/// Loading and storing a chunk takes as long as writing this many runs, and one more for each so many bytes of it.
const FEW_RUNS: usize = 3;
const BYTES_PER_CALL: usize = 8 << 10;
/// Unfiltered chunks that stream through are stored while they are still in the processor's cache.
const STREAMING_ROOM: u64 = 1 << 20;
/// This many chunks that left unfinished are remembered.
const DEPARTURES: usize = 4096;

/// What a chunk was before the writes that we hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    New,
    Stored,
}

/// `count` rows of `len` bytes in a chunk.
#[derive(Clone, Copy)]
struct Written {
    at: usize,
    len: usize,
    stride: usize,
    count: usize,
}

/// Bytes that have been written to an unfiltered chunk that exists.
pub struct PlacedRun<'a> {
    /// Where the chunk lies in the file, and the run in the chunk.
    pub chunk_address: u64,
    pub at: usize,
    pub bytes: &'a [u8],
}

pub struct PendingChunk {
    /// The runs' bytes in order, or the image.
    pub data: Held,
    runs: SmallVec<[Written; 1]>,
    is_image: bool,
    pub origin: Origin,
    /// Where it lies in the file, if it exists and is not filtered.
    pub address: Option<u64>,
    /// Whether what was stored is sure to decode, since we stored it, or there is none.
    is_sound: bool,
    /// Elements still to be written, were none written twice.
    left: u64,
    pub writes: u64,
    /// The dataset's count of writes at the last one to this chunk.
    last_write: u64,
}

impl PendingChunk {
    #[inline]
    fn add_run(&mut self, Rows { len, count, chunk, .. }: Rows) {
        let (len, count) = if chunk.stride == len { (len * count, 1) } else { (len, count) };
        match self.runs.last_mut() {
            Some(last) if last.count == 1 && count == 1 && last.at + last.len == chunk.at => last.len += len,
            Some(last) if last.count == 1 && count == 1 && last.len == len && chunk.at > last.at => {
                (last.stride, last.count) = (chunk.at - last.at, 2);
            }
            Some(last)
                if last.count > 1
                    && count == 1
                    && last.len == len
                    && chunk.at == last.at + last.count * last.stride =>
            {
                last.count += 1;
            }
            _ => self.runs.push(Written { at: chunk.at, len, stride: chunk.stride, count }),
        }
    }

    /// Until the only chunk of a dataset exists, its filter mask is whatever was in memory. `H5Dwrite_chunk` would
    /// leave that in HDF5's record of the last chunk looked up, and the next read would skip filters.
    pub fn is_ours_to_encode(&self, format: &Format) -> bool {
        !(format.is_unfiltered() || format.has_single_chunk_index && self.origin == Origin::New)
    }

    /// Says how many of the dataset's writes it has waited for this one.
    #[inline]
    fn wrote(&mut self, elements: u64, now: u64) -> u64 {
        (self.left, self.writes) = (self.left.saturating_sub(elements), self.writes + 1);
        now - std::mem::replace(&mut self.last_write, now)
    }

    #[inline]
    fn size_with(&self, more: usize) -> usize {
        self.data.len() + more + self.runs.len().saturating_sub(1) * size_of::<Written>()
    }

    #[inline]
    fn make_room(&mut self, more: usize, chunk_bytes: usize, fills_chunks: bool) -> Option<()> {
        let needed = self.size_with(more);
        if needed + OVERHEAD > self.data.charged() || self.data.len() + more > self.data.capacity() {
            // Moving a growing block again and again would cost more than the writes, and leave holes in the heap.
            let (charge, capacity) = match (chunk_bytes >= PAGED, (2 * needed).max(LEAST_GROWTH).min(chunk_bytes)) {
                (true, doubled) if needed >= chunk_bytes / 16 => (doubled, chunk_bytes),
                (false, _) if fills_chunks || needed >= chunk_bytes / 4 => (chunk_bytes, chunk_bytes),
                (_, doubled) => (doubled, doubled),
            };
            let grown = self.data.grow(charge.max(needed) + OVERHEAD, capacity);
            grown.or_else(|| self.data.grow(needed + OVERHEAD, capacity))?;
        }
        Some(())
    }

    /// Makes it an image. `load` reads what the chunk held before. What that adds is charged only if it is to `stay`.
    pub fn complete(&mut self, format: &Format, stays: bool, load: impl FnOnce(&mut [u8]) -> Option<()>) -> Option<()> {
        if self.is_image {
            return Some(());
        }
        let (written, charge) = (self.data.len(), if stays { format.chunk_bytes + OVERHEAD } else { 0 });
        if self.origin == Origin::New && matches!(self.runs[..], [] | [Written { at: 0, count: 1, .. }]) {
            self.data.grow(charge, format.chunk_bytes)?;
            self.data.resize(format.chunk_bytes)?;
            format.fill(&mut self.data[written..]);
        } else {
            self.data.grow(charge, 0)?;
            let mut image = Held::new(self.data.meter().cloned());
            image.grow(0, format.chunk_bytes)?;
            image.resize(format.chunk_bytes)?;
            if self.origin == Origin::New {
                format.fill(&mut image)
            } else {
                load(&mut image)?
            }
            let (mut from, source) = (0, Memory::from(&mut self.data[..]));
            for &Written { at, len, stride, count } in &self.runs {
                let rows = Rows { len, count, chunk: (at, stride).into(), memory: (from, len).into() };
                source.get(rows, &mut image);
                from += len * count;
            }
            self.data.swap_buffer(image);
        }
        (self.runs, self.is_image) = (SmallVec::new(), true);
        Some(())
    }
}

#[derive(Default)]
pub struct PendingChunks {
    chunks: FxHashMap<ChunkKey, PendingChunk>,
    /// What they are charged, and the sum at which to look for stale ones again.
    bytes: usize,
    next_look: usize,
    /// The program's writes so far, and the most that have passed before it returned to a chunk.
    pub writes: u64,
    longest_wait: u64,
    /// Chunks that left unfinished, with their last write.
    departed: FxHashMap<ChunkKey, u64>,
    finished: u64,
    /// Whether each was written whole and only once, when they last overflowed.
    is_streaming: bool,
    /// `writes` and `finished` when progress was last asked for.
    reported: (u64, u64),
}

impl PendingChunks {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn contains(&self, key: ChunkKey) -> bool {
        !self.is_empty() && self.chunks.contains_key(&key)
    }

    pub(super) fn begin(&mut self, key: ChunkKey, origin: Origin, image: Option<Held>, meter: &Option<Arc<Meter>>) {
        let departure = if origin == Origin::New { None } else { self.departed.remove(&key) };
        let (is_sound, last_write) = (origin == Origin::New || departure.is_some(), departure.unwrap_or(self.writes));
        let (is_image, data) = (image.is_some(), image.unwrap_or_else(|| Held::new(meter.clone())));
        self.bytes += data.charged();
        let chunk = PendingChunk {
            data,
            runs: SmallVec::new(),
            is_image,
            origin,
            address: None,
            is_sound,
            left: u64::MAX,
            writes: 0,
            last_write,
        };
        self.chunks.insert(key, chunk);
    }

    /// Whether a piece can be added to its chunk as that is. `None` if the chunk has not been begun.
    /// A write to part of a chunk that does not decode must fail, so a doubtful chunk is first made an image.
    #[inline]
    pub fn accepts(&self, piece: &Piece, format: &Format) -> Option<bool> {
        let (chunk, bytes) = (self.chunks.get(&piece.key)?, piece.elements as usize * format.element_bytes);
        let takes_runs = (chunk.is_sound || format.is_unfiltered()) && chunk.size_with(bytes) <= format.chunk_bytes;
        Some(chunk.is_image || bytes == format.chunk_bytes || takes_runs)
    }

    /// Whether a chunk that has been begun still rests on stored bytes that we have neither made nor decoded.
    pub fn may_not_decode(&self, key: ChunkKey, format: &Format) -> bool {
        !format.is_unfiltered() && self.chunks.get(&key).is_some_and(|chunk| !chunk.is_sound && !chunk.is_image)
    }

    pub fn address_of(&self, key: ChunkKey) -> Option<u64> {
        self.chunks.get(&key)?.address
    }

    pub fn set_address(&mut self, key: ChunkKey, address: u64) {
        if let Some(chunk) = self.chunks.get_mut(&key) {
            chunk.address = Some(address);
        }
    }

    /// A chunk may have been begun, or have had its run written, and so hold nothing.
    pub fn has_writes(&self) -> bool {
        self.chunks.values().any(|chunk| chunk.writes > 0)
    }

    /// Has the runs written of each chunk whose place is known, if they are few. It then stays, empty, for the next.
    /// Those that have got none since the last time go. Says how many of the program's writes it has passed on.
    pub fn write_runs<E>(
        &mut self,
        format: &Format,
        mut write: impl FnMut(PlacedRun) -> Result<(), E>,
    ) -> Result<u64, E> {
        for (_, idle) in self.chunks.extract_if(|_, chunk| chunk.writes == 0) {
            self.bytes -= idle.data.charged();
        }
        let mut writes = 0;
        for chunk in self.chunks.values_mut().filter(|chunk| !chunk.is_image) {
            let count: usize = chunk.runs.iter().map(|rows| rows.count).sum();
            let Some(chunk_address) = chunk.address.filter(|_| count <= FEW_RUNS + format.chunk_bytes / BYTES_PER_CALL)
            else {
                continue;
            };
            let mut rest = &chunk.data[..];
            for &Written { at, len, stride, count } in &chunk.runs {
                for row in 0..count {
                    let (bytes, later) = rest.split_at(len);
                    write(PlacedRun { chunk_address, at: at + row * stride, bytes })?;
                    rest = later;
                }
            }
            chunk.data.clear();
            chunk.runs.clear();
            writes += std::mem::take(&mut chunk.writes);
        }
        Ok(writes)
    }

    /// For when something else may have stored any chunk.
    pub fn forget_departures(&mut self) {
        self.departed.clear();
    }

    /// Makes a chunk an image, and gives it. `None` if the budget has no room, or `load` fails.
    pub fn image(
        &mut self,
        key: ChunkKey,
        format: &Format,
        load: impl FnOnce(&mut [u8]) -> Option<()>,
    ) -> Option<&[u8]> {
        let chunk = self.chunks.get_mut(&key)?;
        let before = chunk.data.charged();
        let outcome = chunk.complete(format, true, load);
        self.bytes += chunk.data.charged() - before;
        outcome.map(|()| &chunk.data[..])
    }

    /// Copies a piece into a chunk that accepts it, and says whether that finished a new one. `None` if the budget has
    /// no room.
    #[inline]
    pub fn gather(&mut self, piece: &Piece, format: &Format, (memory, place): (Memory, &BufferLayout)) -> Option<bool> {
        let (chunk, bytes) = (self.chunks.get_mut(&piece.key)?, piece.elements as usize * format.element_bytes);
        let (shape, element_bytes) = (&format.grid.shape[..], format.element_bytes);
        if !chunk.is_image {
            let (before, is_whole) = (chunk.data.charged(), bytes == format.chunk_bytes);
            chunk.make_room(
                if is_whole { bytes - chunk.data.len() } else { bytes },
                format.chunk_bytes,
                self.finished > 0,
            )?;
            self.bytes += chunk.data.charged() - before;
            if is_whole {
                chunk.data.resize(bytes)?;
                (chunk.runs, chunk.is_image) = (SmallVec::new(), true);
            }
        }
        if chunk.is_image {
            piece.part.each_rows(shape, place, element_bytes, |rows| memory.get(rows, &mut chunk.data));
        } else {
            let mut at = chunk.data.len();
            chunk.data.resize(at + bytes)?;
            piece.part.each_rows(shape, place, element_bytes, |rows| {
                memory.get(rows.packed_at(at), &mut chunk.data);
                at += rows.len * rows.count;
                chunk.add_run(rows);
            });
            chunk.is_image = at == format.chunk_bytes && matches!(chunk.runs[..], [Written { count: 1, .. }]);
        }
        if chunk.writes == 0 {
            chunk.left = format.grid.clipped(&format.grid.offset(piece.key), &format.grid.max_dims).iter().product();
        }
        self.longest_wait = self.longest_wait.max(chunk.wrote(piece.elements, self.writes));
        // A chunk that existed may well be written again, and would then have to be stored again.
        let is_finished = chunk.left == 0 && chunk.origin == Origin::New;
        self.finished += u64::from(is_finished);
        Some(is_finished)
    }

    /// Gathers a run if that takes nothing but a copy: the chunk has room for it, and is not finished by it.
    #[inline]
    pub fn extend_run(&mut self, run: Run, format: &Format, memory: Memory) -> Option<()> {
        let chunk = self.chunks.get_mut(&run.key).filter(|chunk| chunk.writes > 0)?;
        let [at, len] = [run.at, run.elements].map(|elements| elements as usize * format.element_bytes);
        (run.elements < chunk.left || chunk.is_image && chunk.origin == Origin::Stored).then_some(())?;
        let mut to = at;
        if !chunk.is_image {
            to = chunk.data.len();
            let has_room = chunk.size_with(len) + OVERHEAD <= chunk.data.charged()
                && to + len <= chunk.data.capacity().min(format.chunk_bytes);
            let last = chunk.runs.last_mut().filter(|last| has_room && last.count == 1 && last.at + last.len == at)?;
            chunk.data.resize(to + len)?;
            last.len += len;
        }
        memory.get(Rows { len, count: 1, chunk: (to, 0).into(), memory: (0, 0).into() }, &mut chunk.data);
        self.writes += 1;
        self.longest_wait = self.longest_wait.max(chunk.wrote(run.elements, self.writes));
        Some(())
    }

    /// `None` also for a chunk that was begun, but never written to.
    pub fn take(&mut self, key: ChunkKey) -> Option<PendingChunk> {
        let chunk = self.chunks.remove(&key)?;
        self.bytes -= chunk.data.charged();
        // One that was only begun may be one that does not decode, and a departure would vouch for it.
        if chunk.left > 0 && (chunk.is_sound || chunk.writes > 0) {
            if self.departed.len() == DEPARTURES {
                self.departed.clear();
            }
            self.departed.insert(key, chunk.last_write);
        }
        if self.chunks.is_empty() {
            self.next_look = 0;
            self.chunks.shrink_to(8);
        }
        Some(chunk).filter(|chunk| chunk.writes > 0)
    }

    /// For a new chunk, whose runs need nothing from the file.
    pub fn take_whole(&mut self, key: ChunkKey, format: &Format) -> Option<PendingChunk> {
        self.chunks.get_mut(&key)?.complete(format, false, |_| None)?;
        self.take(key)
    }

    /// How many writes have been gathered since this was last asked. A finished chunk may count for any number.
    pub fn progress(&mut self, counts_chunks: bool) -> u64 {
        let (writes, finished) = std::mem::replace(&mut self.reported, (self.writes, self.finished));
        if counts_chunks && self.finished > finished { u64::MAX } else { self.writes - writes }
    }

    /// The stored chunks that have writes pending, and up to `most` of those that were last stored unfinished.
    pub fn likely_to_be_rewritten(&self, most: usize) -> Vec<ChunkKey> {
        let mut departed: Vec<_> = self.departed.iter().collect();
        departed.sort_unstable_by_key(|&(_, &last_write)| std::cmp::Reverse(last_write));
        let pending = self.chunks.iter().filter(|(_, chunk)| chunk.origin == Origin::Stored).map(|(key, _)| key);
        pending.chain(departed.into_iter().map(|(key, _)| key).take(most)).copied().collect()
    }

    /// How many of them need nothing from the file, since they are new or have been written whole.
    pub fn chunks_without_load(&self) -> usize {
        self.chunks.values().filter(|chunk| chunk.origin == Origin::New || chunk.left == 0).count()
    }

    /// In the order in which they are best stored.
    pub fn keys(&self) -> Vec<ChunkKey> {
        let mut keys: Vec<ChunkKey> = self.chunks.keys().copied().collect();
        keys.sort_unstable();
        keys
    }

    /// The older half.
    pub fn oldest(&self) -> Vec<ChunkKey> {
        let mut keys = self.keys();
        keys.sort_by_cached_key(|key| self.chunks[key].last_write);
        keys.truncate(keys.len().div_ceil(2));
        keys
    }

    /// Whether they take more than HDF5's own cache would, and have not been looked at lately.
    #[inline]
    pub fn may_be_stale(&self, format: &Format) -> bool {
        let room = if self.is_streaming && format.is_unfiltered() {
            format.stock_cache.min(STREAMING_ROOM)
        } else {
            format.stock_cache
        };
        self.bytes > self.next_look && self.bytes as u64 > room && self.chunks.len() > 1
    }

    /// The older chunks that are whole, or have waited longer than the program has ever taken to return to one.
    pub fn stale(&mut self) -> Vec<ChunkKey> {
        let is_stale =
            |chunk: &PendingChunk| chunk.left == 0 || self.writes - chunk.last_write > 2 * self.longest_wait + 1;
        let mut keys = self.oldest();
        keys.retain(|key| is_stale(&self.chunks[key]));
        self.is_streaming = self.chunks.values().all(|chunk| chunk.writes == 1 && chunk.left == 0);
        let staying = self.bytes - keys.iter().map(|key| self.chunks[key].data.charged()).sum::<usize>();
        self.next_look = staying + staying / 2;
        keys
    }
}
