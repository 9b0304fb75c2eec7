//! Whether serving a dataset has cost less than HDF5 would have.
//!
//! Each served transfer is priced twice: as we made it, and as HDF5 would have with its own chunk cache. The prices are
//! estimates rather than timings, so a program takes the same way on a busy machine as on an idle one.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use super::{ChunkKey, Format};
use crate::hdf5::{ChunkCache, Filter};
use crate::{KIB, MIB};

/// Nanoseconds on a current processor. Only their proportions matter.
pub type Price = u64;

/// HDF5 makes a selection for each chunk of a transfer, and looks the chunk up.
const VISIT_BY_HDF5: Price = 2000;
const VISIT: Price = 300;
/// Asking HDF5 where a chunk lies.
const LOCATE: Price = 2000;
/// Having HDF5 read one chunk for us, beyond its filters.
const READ_THROUGH_HDF5: Price = 10_000;
const SYSTEM_CALL: Price = 700;
/// For each KiB: reading it from the kernel's cache, and passing it through each kind of filter, by HDF5 and by us.
const READ: Price = 130;
const INFLATE: (Price, Price) = (3000, 1200);
const DEFLATE: (Price, Price) = (20_000, 7000);
const CHEAP_FILTER: (Price, Price) = (600, 200);
const FOREIGN_FILTER: Price = 1500;
/// For a type and for each of its members: copying it, and comparing it with another.
const COPY_TYPE: (Price, Price) = (1000, 250);
const COMPARE_TYPE: (Price, Price) = (1000, 600);

/// Serving may cost this much more than HDF5 would have, and one part in so many besides, before it counts as a loss.
/// That lets a loop make the two passes after which it is cached.
const TOLERANCE: (Price, Price) = (200_000, 16);
/// Until HDF5 has been asked, its cache is taken to be the smallest that any release has by default.
const USUAL_CACHE: (u64, u64) = (MIB, 521);

fn for_bytes(price_of_kib: Price, bytes: usize) -> Price {
    price_of_kib * bytes as u64 / KIB
}

/// Of passing a chunk through its filters, by HDF5 and by us. `zlib` is the price of deflate in that direction.
fn filtering(format: &Format, zlib: (Price, Price)) -> (Price, Price) {
    let add = |(theirs, ours), filter: &Filter| {
        let more = if matches!(filter, Filter::Deflate(_)) { zlib } else { CHEAP_FILTER };
        (theirs + more.0, ours + more.1)
    };
    let (theirs, ours) = match &format.filters {
        Some(filters) => filters.iter().fold((READ, READ), add),
        None => (FOREIGN_FILTER, FOREIGN_FILTER),
    };
    (SYSTEM_CALL + for_bytes(theirs, format.chunk_bytes), SYSTEM_CALL + for_bytes(ours, format.chunk_bytes))
}

/// Which chunks HDF5's cache would hold. The oldest leaves first, since a hit moves a chunk up by only one place.
#[derive(Default)]
struct StockCache {
    /// In chunks, once HDF5 has been asked.
    capacity: Option<u64>,
    chunks: FxHashSet<ChunkKey>,
    oldest_first: VecDeque<ChunkKey>,
}

impl StockCache {
    fn capacity(&self, format: &Format) -> u64 {
        self.capacity.unwrap_or_else(|| (USUAL_CACHE.0 / format.chunk_bytes as u64).min(USUAL_CACHE.1))
    }

    /// Says whether the chunk was there.
    fn visit(&mut self, format: &Format, key: ChunkKey) -> bool {
        if self.oldest_first.back() == Some(&key) || !self.chunks.insert(key) {
            return true;
        }
        self.oldest_first.push_back(key);
        if self.oldest_first.len() as u64 > self.capacity(format)
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.chunks.remove(&oldest);
        }
        false
    }
}

#[derive(Default)]
pub struct Balance {
    ours: Price,
    theirs: Price,
    transfers: u64,
    stock: StockCache,
}

impl Balance {
    pub fn knows_stock_cache(&self) -> bool {
        self.stock.capacity.is_some()
    }

    pub fn learn_stock_cache(&mut self, format: &Format, cache: ChunkCache) {
        self.stock.capacity = Some((cache.bytes / format.chunk_bytes).min(cache.slots) as u64);
    }

    pub fn stock_would_hold(&self, format: &Format, chunks: u64) -> bool {
        chunks <= self.stock.capacity(format)
    }

    /// HDF5's cache goes with the dataset's last handle.
    pub fn dataset_closed(&mut self) {
        self.stock = StockCache { capacity: self.stock.capacity, ..StockCache::default() };
    }

    /// For the transfers that hold the turn.
    pub fn count_transfer(&mut self) {
        self.transfers += 1;
    }

    pub fn transfers(&self) -> u64 {
        self.transfers
    }

    pub fn is_a_loss(&self) -> bool {
        self.ours > self.theirs + TOLERANCE.0 + self.theirs / TOLERANCE.1
    }

    /// For chunks that were read without the turn. HDF5 is taken to have had them too.
    #[inline]
    pub fn read_quickly(&mut self, chunks: u64) {
        self.theirs += chunks * (VISIT_BY_HDF5 - VISIT);
    }

    /// For each chunk of a read, wherever we find it. `wanted` is how many of its bytes are read.
    pub fn read(&mut self, format: &Format, key: ChunkKey, wanted: usize) {
        self.ours += VISIT;
        self.theirs += VISIT_BY_HDF5;
        if format.is_unfiltered() && !self.stock_would_hold(format, 1) {
            // HDF5 then reads only what is wanted, with a call for each run. We never take longer over that.
            self.theirs += LOCATE + SYSTEM_CALL + for_bytes(READ, wanted);
        } else if !self.stock.visit(format, key) {
            self.theirs += filtering(format, INFLATE).0;
        }
    }

    /// For a chunk that we had to load. Of an unfiltered one, `part` bytes may have been enough.
    pub fn loaded(&mut self, format: &Format, part: Option<usize>) {
        self.ours += LOCATE;
        match part {
            Some(_) if !self.stock_would_hold(format, 1) => {}
            Some(bytes) => self.ours += SYSTEM_CALL + for_bytes(READ, bytes),
            None if format.filters.is_none() => self.ours += READ_THROUGH_HDF5 + filtering(format, INFLATE).1,
            None => self.ours += filtering(format, INFLATE).1,
        }
    }

    /// For each chunk of a write that needs a conversion. Other writes mostly do without the turn, and gain by that.
    pub fn wrote_converted(&mut self, format: &Format, key: ChunkKey) {
        self.ours += VISIT_BY_HDF5;
        self.theirs += VISIT_BY_HDF5;
        if !self.stock.visit(format, key) {
            let (theirs, ours) = filtering(format, DEFLATE);
            self.theirs += theirs - ours;
        }
    }

    /// For fetching the dataset's type, which HDF5 has at hand, and perhaps for examining it and the one in memory.
    pub fn fetched_type(&mut self, members: u64, was_examined: bool) {
        self.ours += COPY_TYPE.0 + members * COPY_TYPE.1;
        if was_examined {
            self.ours += COMPARE_TYPE.0 + members * COMPARE_TYPE.1;
        }
    }
}
