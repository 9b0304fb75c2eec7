//! Which datasets we serve, and what the holder of the turn knows about each.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Work;
use super::open::{Layout, Writes};
use super::recent_chunks::{RecentChunks, first_that_may_move};
use super::table::Direction;
use crate::chunks::{ChunkKey, Format, Grid, Served, State, budget};
use crate::hdf5::{Dims, Errors, FileNumber, H5D_CHUNK_IDX_SINGLE, Id, IdKind, ObjectKey};
use crate::ledger::{self, AccountId, Meter};
use crate::limits::chunk_cache::is_crowd;
use crate::limits::rests::{BriefDatasets, Likeness, Looks, Rest};
use crate::queue::Arrived;

/// So many closed datasets are remembered, besides those that have chunks in the cache.
const REMEMBERED: usize = 2048;

#[derive(Default)]
pub struct Serving {
    /// Writable datasets that may have pending writes, or allow calls without the turn. By file, their addresses.
    pub active: FxHashMap<FileNumber, FxHashSet<u64>>,
    pub arrived: Arrived,
    /// Calls so far that may have changed any dataset.
    pub upheavals: u64,
    closed: VecDeque<ObjectKey>,
    looks: Looks,
    brief: BriefDatasets,
    /// Types that some dataset takes to be the same as its own.
    pub vouched_types: FxHashSet<Id>,
    /// Whether the program has made a transfer list that we could not honour.
    pub transfers_may_differ: bool,
    pub last_list: Option<Id>,
    /// During the first write to a dataset that may be contiguous: its file's size before.
    pub end_of_file: Option<(ObjectKey, u64)>,
    /// When the program last closed its only file.
    pub all_closed_at: Option<Instant>,
    /// Set while HDF5 shuts down.
    pub is_closing: bool,
    /// Failed stores that the program has not been told of, by dataset and by file.
    pub dataset_failures: FxHashMap<ObjectKey, Errors>,
    pub file_failures: FxHashMap<FileNumber, Errors>,
    /// What the present call is to fail with.
    pub due: Option<Errors>,
}

pub struct Record {
    pub served: Arc<Served>,
    /// The extent that HDF5 knows.
    pub stored_extent: Dims,
    /// `upheavals` when we last knew all about it.
    pub known_at: Option<u64>,
    pub rest: Rest,
    /// Whether a dataspace from a pool can stand for its own, once that has mattered.
    pub has_usual_space: Option<bool>,
    /// Only if another process may move its chunks.
    pub recent: Option<RecentChunks>,
    likeness: Likeness,
    is_listed_as_closed: bool,
}

impl Drop for Record {
    fn drop(&mut self) {
        let mut state = self.served.state.lock();
        self.served.drop_clean_chunks(&mut state);
        *state = State::default();
    }
}

impl Serving {
    /// Learns from a dataset whose file has closed.
    pub fn file_closed(&mut self, record: &Record) {
        self.brief.file_closed(record.likeness, record.served.state.lock().balance.has_repaid_examination());
    }
}

/// Why a call is left to HDF5, for the log.
pub type Reason = &'static str;

impl Work<'_> {
    #[inline]
    pub fn record(&mut self, key: ObjectKey) -> Option<&mut Record> {
        self.open.files.get_mut(&key.file)?.records.get_mut(&key.address).map(Box::as_mut)
    }

    /// The dataset of a transfer, if we serve it. `selection` is the dataspace in the file.
    pub fn served(&mut self, key: ObjectKey, direction: Direction, selection: Id) -> Option<Arc<Served>> {
        if let Some(served) = self.record(key).map(|record| record.served.clone()) {
            self.open.serving.looks.repaid();
            return Some(served);
        }
        let dataset = self.open.datasets.get_mut(&key).filter(|dataset| dataset.layout == Layout::Unknown)?;
        let is_first = !std::mem::replace(&mut dataset.has_transferred, true) && !dataset.was_resized;
        if is_first && self.open.serving.looks.is_sparing() && self.is_brief(direction, selection) == Some(true) {
            return None;
        }
        let (id, reason) = (self.subject, self.examine_dataset(key, selection).err());
        reason.inspect(|reason| self.note_passed(id, reason));
        let served = self.record(key)?.served.clone();
        self.open.serving.looks.looked(is_first, served.format.chunk_bytes);
        Some(served)
    }

    fn likeness(&self, key: ObjectKey, selection: Id) -> Likeness {
        let elements =
            if selection.is(IdKind::Dataspace) { self.library.lanes.selected(self.hdf5, selection) } else { None };
        Likeness { address: key.address, elements: elements.unwrap_or(0) }
    }

    /// Counts a transfer, and says whether the dataset's file is likely to close too soon for an examination to pay.
    #[inline]
    pub fn spares_as_brief(&mut self, key: ObjectKey, selection: Id) -> bool {
        if self.open.serving.brief.is_empty() || self.record(key).is_some() {
            return false;
        }
        let is_first = self.open.datasets.get(&key).is_some_and(|dataset| !dataset.has_transferred);
        // Among many open datasets, serving saves memory in any case.
        let may_begin = is_first && !is_crowd(self.open.datasets.len());
        let likeness = may_begin.then(|| self.likeness(key, selection));
        let Some(dataset) = self.open.datasets.get_mut(&key) else { return false };
        if likeness.is_some_and(|likeness| self.open.serving.brief.spares(likeness)) {
            (dataset.has_transferred, dataset.spared_transfers) = (true, BriefDatasets::TRANSFERS);
        }
        let is_spared = dataset.spared_transfers > 0;
        dataset.spared_transfers -= u32::from(is_spared);
        is_spared
    }

    /// Whether a dataset's first transfer is small, and may well be its last.
    fn is_brief(&self, direction: Direction, selection: Id) -> Option<bool> {
        let elements = |extent: &[u64]| extent.iter().fold(1u64, |all, &side| all.saturating_mul(side));
        if !selection.is(IdKind::Dataspace) {
            return Some(self.hdf5.extent(self.subject).is_none_or(|extent| Looks::is_small(elements(&extent))));
        }
        // A write of a part is followed by writes of the rest.
        let selected = self.library.lanes.selected(self.hdf5, selection)?;
        let is_whole = || Some(elements(&self.library.lanes.extent(self.hdf5, selection)?) == selected);
        Some(Looks::is_small(selected) && (direction == Direction::Read || is_whole()?))
    }

    #[cold]
    fn examine_dataset(&mut self, key: ObjectKey, selection: Id) -> Result<(), Reason> {
        const UNREADABLE: Reason = "its properties could not be read";
        let (hdf5, id) = (self.hdf5, self.subject);
        let is_chunked = hdf5.is_chunked(id);
        let dataset = self.open.datasets.get_mut(&key).ok_or(UNREADABLE)?;
        dataset.layout = if is_chunked { Layout::Stored } else { Layout::NotChunked };
        is_chunked.then_some(()).ok_or("it is not chunked")?;
        let likeness = self.likeness(key, selection);
        let descriptor = self.tamed_descriptor(key.file).ok_or("its file is only counted")?;
        self.stop_keeping_stock_cache(key.file);
        let (element, creation) = hdf5.type_of(id).zip(hdf5.creation_of(id)).ok_or(UNREADABLE)?;
        let chunking = hdf5.chunking_with(id, creation.id, element.id).ok_or(UNREADABLE)?;
        let (dataset, file) =
            self.open.datasets.get_mut(&key).zip(self.open.files.get_mut(&key.file)).ok_or(UNREADABLE)?;
        (dataset.layout, dataset.extent) = (Layout::Chunked(chunking.shape[..].into()), Some(chunking.extent.clone()));

        hdf5.has_direct_chunks()
            .then_some(())
            .ok_or("this HDF5 is older than 1.10.6, or failed a trial of its direct chunk calls")?;
        (hdf5.is_plain(element.id, true) == Some(true))
            .then_some(())
            .ok_or("its elements hold pointers or references")?;
        let element_bytes = hdf5.type_bytes(element.id).ok_or(UNREADABLE)?;
        let content = hdf5.content(creation.id, element.id, element_bytes).ok_or(UNREADABLE)?;
        (!content.has_unfiltered_edges).then_some(()).ok_or("its edge chunks are not filtered")?;
        (content.filters.is_some() || !file.is_writable)
            .then_some(())
            .ok_or("it is writable, and has a filter that only HDF5 knows")?;
        (!file.is_writable || hdf5.allocates_late(creation.id) == Some(false))
            .then_some(())
            .ok_or("it is writable, and allocates all its chunks at the first write")?;
        let is_locked = self.library.disk.with(Some(descriptor), |seen| seen.is_locked) == Some(true);
        let may_move = if file.is_writable { None } else { first_that_may_move(&chunking, is_locked) };
        // Asking takes a fifth of the whole examination.
        let cache = if file.is_writable || may_move.is_some() { hdf5.chunk_cache_of_dataset(id) } else { None };
        let stock_cache =
            cache.map_or(0, |cache| (cache.bytes as u64).min(chunking.chunk_bytes.saturating_mul(cache.slots as u64)));
        let recent =
            may_move.map(|first| RecentChunks::new((stock_cache / chunking.chunk_bytes.max(1)) as usize, first));
        let mut bytes = self.library.disk.bytes_of(descriptor).ok_or(UNREADABLE)?;
        if let Some(recent) = &recent {
            bytes = recent.keeping_reads_of(bytes);
        }
        let format = Format {
            grid: Grid::new(&chunking.shape, &chunking.most),
            element_bytes,
            chunk_bytes: chunking.chunk_bytes as usize,
            filters: content.filters,
            reads_as_blank: content.fill.is_some(),
            blank: content.fill.filter(|fill| fill.iter().any(|&byte| byte != 0)).unwrap_or_default(),
            descriptor,
            file: bytes,
            stock_cache,
            allocates_early: chunking.allocates_early,
            has_single_chunk_index: chunking.most == chunking.shape
                && hdf5.chunk_index(id) == Some(H5D_CHUNK_IDX_SINGLE),
            is_writable: file.is_writable,
        };
        let served = Arc::new(Served::new(key, format));
        let stored_extent = Dims::from_slice(&chunking.extent);
        {
            let mut state = served.state.lock();
            (state.extent, state.frontier) = (stored_extent.clone(), Some(ChunkKey::LAST));
            if let Some(cache) = cache {
                state.balance.learn_stock_cache(&served.format, cache);
            }
        }
        let known_at = Some(self.open.serving.upheavals);
        let record = Record {
            served,
            stored_extent,
            known_at,
            rest: Rest::default(),
            has_usual_space: None,
            recent,
            likeness,
            is_listed_as_closed: false,
        };
        file.records.insert(key.address, Box::new(record));
        if !self.library.has_served.swap(true, Relaxed) {
            self.library.recall_passes();
            crate::attach::begin_guarding();
        }
        Ok(())
    }

    /// Brings what we know of a dataset up to date, before we serve it.
    #[inline]
    pub fn activate(&mut self, served: &Served, state: &mut State) -> Option<()> {
        let ObjectKey { file: number, address } = served.key;
        if ledger::counts_calls() && state.meter.is_none() {
            state.meter = self.meter_of(self.subject);
        }
        if served.format.is_writable
            && !self.open.serving.active.get(&number).is_some_and(|active| active.contains(&address))
        {
            let (upheavals, file) = (self.open.serving.upheavals, self.open.files.get_mut(&number)?);
            let record = file.records.get_mut(&address)?;
            if record.known_at != Some(upheavals) {
                served.drop_clean_chunks(state);
                state.extent = self.hdf5.extent(self.subject)?.into();
                state.frontier = Some(ChunkKey::LAST);
                state.pending.forget_departures();
                (record.stored_extent, record.known_at) = (state.extent.clone(), Some(upheavals));
            }
            self.open.serving.active.entry(number).or_default().insert(address);
        }
        served.format.grid.has_keys_for(&state.extent).then_some(())
    }

    /// Whether the settings let us serve transfers of this direction.
    #[inline]
    pub fn serves(&self, direction: Direction) -> bool {
        self.open
            .policy
            .is_some_and(|policy| if direction == Direction::Read { policy.caches_reads } else { policy.queues_writes })
    }

    /// Why no write to a dataset can be gathered, if that is so.
    pub fn refuses_writes(served: &Served) -> Option<Reason> {
        let format = &served.format;
        Some(match () {
            () if !format.is_writable => "its file is read-only",
            () if served.has_failed.load(Relaxed) => "one of its chunks could not be stored",
            () if format.chunk_bytes as u64 > budget::limit() / 2 => "a chunk would take over half the budget",
            () => return None,
        })
    }

    pub fn meter_of(&mut self, id: Id) -> Option<Arc<Meter>> {
        let account = Some(self.account_of(id)).filter(|&account| account != AccountId::LIBRARY)?;
        Some(Arc::new(Meter::new(self.library.book, account)))
    }

    pub fn note_passed(&mut self, id: Id, reason: Reason) {
        if ledger::counts_calls() {
            let account = self.account_of(id);
            self.library.book.accounts().note_passed(account, reason);
        }
    }

    /// A dataset's last handle has closed, and with it HDF5's cache. Its chunks stay for the next.
    pub fn remember(&mut self, key: ObjectKey) -> Option<()> {
        let record = self.record(key)?;
        if let Some(recent) = &record.recent {
            recent.clear();
        }
        {
            let mut state = record.served.state.lock();
            state.balance.dataset_closed();
            state.last_read = Default::default();
        }
        if !std::mem::replace(&mut record.is_listed_as_closed, true) {
            self.open.serving.closed.push_back(key);
        }
        for _ in 0..2 {
            (self.open.serving.closed.len() > REMEMBERED).then_some(())?;
            let oldest = self.open.serving.closed.pop_front()?;
            let is_open = self.open.datasets.contains_key(&oldest);
            match self.record(oldest) {
                Some(record) if is_open => record.is_listed_as_closed = false,
                Some(record) if record.served.has_clean_chunks() => self.open.serving.closed.push_back(oldest),
                _ => _ = self.drop_record(oldest),
            }
        }
        Some(())
    }

    /// Before a closed dataset gets a handle again. A call that may have changed anything may have put another dataset
    /// at its address, as a copy does, or replaced its filter.
    pub fn drop_record_if_outdated(&mut self, key: ObjectKey) -> Option<()> {
        let upheavals = self.open.serving.upheavals;
        let format = &self.record(key).filter(|record| record.known_at != Some(upheavals))?.served.format;
        let may_differ = format.is_writable || format.filters.is_none();
        (may_differ && !self.open.datasets.contains_key(&key)).then(|| self.drop_record(key))?
    }

    /// For a dataset with nothing pending. If it is open, it is examined anew.
    pub fn drop_record(&mut self, key: ObjectKey) -> Option<()> {
        self.open.files.get_mut(&key.file)?.records.remove(&key.address)?;
        self.open.serving.active.get_mut(&key.file).map(|active| active.remove(&key.address));
        let dataset = self.open.datasets.get_mut(&key)?;
        (dataset.layout, dataset.writes) = (Layout::Unknown, Writes::Some);
        dataset.ids.iter().for_each(|&id| self.library.lanes.forget_dataset(id));
        Some(())
    }
}
