//! Hands HDF5 what we hold back, before a call that could observe it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashSet;

use super::Work;
use super::arguments::Arguments;
use super::open::Layout;
use super::sight::Sight;
use super::storing::Haste;
use super::table::{Call, Handler};
use crate::chunks::{ChunkKey, Served};
use crate::hdf5::{FileNumber, Id, IdKind, ObjectKey};
use crate::queue::Route;

/// Settling costs a load of each unfinished chunk later on. That takes about this many gathered writes to repay, and
/// one more for each so many bytes of a chunk.
const REPAYS: (u64, usize) = (8, 2 << 10);
/// We overwrite unfiltered chunks in place. One that HDF5's cache has never loaded goes through the journal, which from
/// this size on takes longer than the settling.
const REPAYING_OVERWRITE: usize = 16 << 10;

/// What the coming call may do to a dataset.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Look,
    /// It stores all of the dataset that HDF5's own cache holds.
    Flush,
    /// The same, as its last handle closes. No commit need follow.
    Close,
    Write,
    /// Anything, such as to its extent.
    Change,
}

impl Work<'_> {
    /// For the calls whose handlers do not settle by themselves.
    #[inline]
    pub fn settle_for(&mut self, call: &Call, arguments: &Arguments) -> Option<()> {
        match call.sight {
            Sight::Nothing => {}
            Sight::Queue => self.store(Haste::Everything),
            Sight::Extent => self.settle_extent(self.subject)?,
            Sight::Dataset => self.settle_dataset(self.subject, Occasion::Look),
            Sight::DatasetToWrite => {
                self.settle_dataset(self.subject, Occasion::Write);
                if let Some(record) = self.key_of(self.subject).and_then(|key| self.record(key)) {
                    let mut state = record.served.state.lock();
                    state.frontier = Some(ChunkKey::LAST);
                    state.pending.forget_departures();
                }
            }
            Sight::Datasets { to_write } => {
                let occasion = if to_write { Occasion::Write } else { Occasion::Look };
                arguments.array(1, arguments.word(0) as usize).iter().for_each(|&id| self.settle_dataset(id, occasion));
                if to_write {
                    self.note_new_storage_anywhere();
                }
            }
            Sight::Object { refreshes } => {
                if refreshes || !self.key_of(self.subject).is_some_and(|key| self.flush_in_place(key)) {
                    self.settle_dataset(self.subject, Occasion::Flush);
                }
                let key = self.key_of(self.subject)?;
                self.reports_failure_of(key);
                refreshes.then(|| self.drop_record(key));
            }
            Sight::Everything => {
                self.settle_all(Occasion::Change);
                if call.changes_files() {
                    self.note_new_storage_anywhere();
                }
            }
        }
        if matches!(call.handler, Handler::Flush { whole_file: true })
            && (self.library.has_gathered.load(Relaxed) || self.has_failures())
        {
            let number = self.subject_file()?;
            self.settle_file_for_flush(number);
            self.reports_failure_in(number);
        }
        Some(())
    }

    pub fn settle_all(&mut self, occasion: Occasion) {
        self.open.serving.upheavals += u64::from(matches!(occasion, Occasion::Write | Occasion::Change));
        let numbers: Vec<FileNumber> = self.open.serving.active.keys().copied().collect();
        numbers.into_iter().for_each(|number| self.settle_file(number, occasion));
        self.note_if_idle();
    }

    fn note_if_idle(&self) {
        if self.open.serving.active.is_empty() {
            self.library.holds_writes.store(false, Relaxed);
        }
    }

    /// In the order of the file.
    fn take_active(&mut self, file: FileNumber) -> Vec<u64> {
        let mut addresses: Vec<u64> = self.open.serving.active.remove(&file).unwrap_or_default().into_iter().collect();
        addresses.sort_unstable();
        addresses
    }

    pub fn settle_file(&mut self, file: FileNumber, occasion: Occasion) {
        let addresses = self.take_active(file);
        self.settle_datasets(file, addresses, occasion);
    }

    /// For a flush after which the program may go on writing. The datasets that are flushed in place stay active.
    pub fn settle_file_for_flush(&mut self, file: FileNumber) {
        let mut addresses = self.take_active(file);
        let staying: FxHashSet<u64> =
            addresses.extract_if(.., |&mut address| self.flush_in_place(ObjectKey { file, address })).collect();
        if !staying.is_empty() {
            self.open.serving.active.insert(file, staying);
        }
        self.settle_datasets(file, addresses, Occasion::Flush);
    }

    fn settle_datasets(&mut self, file: FileNumber, addresses: Vec<u64>, occasion: Occasion) {
        // All are queued before any is waited for, which keeps the workers busy.
        let released: Vec<_> = addresses
            .into_iter()
            .filter_map(|address| self.release_all(ObjectKey { file, address }, occasion))
            .collect();
        released.iter().for_each(|served| self.store_all_of(served));
        self.note_if_idle();
    }

    /// For any id that a call may take as a dataset.
    #[inline]
    pub fn settle_dataset(&mut self, id: Id, occasion: Occasion) {
        let changes = matches!(occasion, Occasion::Write | Occasion::Change);
        if !id.is(IdKind::Dataset)
            || self.open.serving.active.is_empty() && !(changes && self.library.has_served.load(Relaxed))
        {
            return;
        }
        match self.key_of(id) {
            Some(key) if self.record(key).is_some() => _ = self.settle_record(key, occasion),
            Some(key) if !self.may_be_virtual(key, id) => {}
            // Its sources are stored only when their own caches are.
            _ => self.settle_all(if changes { Occasion::Change } else { Occasion::Look }),
        }
    }

    pub fn may_be_virtual(&mut self, key: ObjectKey, id: Id) -> bool {
        let Some(dataset) = self.open.datasets.get_mut(&key) else { return true };
        let is_virtual = || {
            !matches!(dataset.layout, Layout::Stored | Layout::Chunked(_)) && self.hdf5.is_virtual(id) != Some(false)
        };
        *dataset.is_virtual.get_or_insert_with(is_virtual)
    }

    pub fn settle_record(&mut self, key: ObjectKey, occasion: Occasion) -> Option<()> {
        let active = &mut self.open.serving.active;
        if active.get_mut(&key.file).is_some_and(|addresses| addresses.remove(&key.address)) {
            if active[&key.file].is_empty() {
                active.remove(&key.file);
            }
            let served = self.release_all(key, occasion)?;
            self.store_all_of(&served);
            self.note_if_idle();
        }
        let record = self.record(key).filter(|record| record.served.format.is_writable)?;
        match occasion {
            Occasion::Look | Occasion::Flush | Occasion::Close => {}
            Occasion::Change => record.known_at = None,
            Occasion::Write => {
                let mut state = record.served.state.lock();
                record.served.drop_clean_chunks(&mut state);
                state.frontier = state.frontier.max(record.served.format.grid.last_key(&state.extent));
            }
        }
        Some(())
    }

    fn release_all(&mut self, key: ObjectKey, occasion: Occasion) -> Option<Arc<Served>> {
        let served = self.record(key)?.served.clone();
        let (format, mut state) = (&served.format, served.state.lock());
        let handling = (!state.pending.is_empty()).then(|| served.handling());
        (state.allows_quick_reads, state.allows_quick_writes) = (false, false);
        let is_stored_by_stock = matches!(occasion, Occasion::Flush | Occasion::Close);
        if is_stored_by_stock {
            state.balance.forget_stock_chunks();
        }
        let spares_journal = occasion == Occasion::Flush
            && format.is_unfiltered()
            && state.pending.chunks_without_load() * format.chunk_bytes >= REPAYING_OVERWRITE;
        // Storing a chunk early saves memory only while its dataset stays open, and time only if it is deflated.
        let gains_by_chunks = occasion != Occasion::Close || !format.has_cheap_filters();
        let rest = &mut self.record(key)?.rest;
        rest.served(state.pending.progress(gains_by_chunks));
        let enough = REPAYS.0 + (format.chunk_bytes / REPAYS.1) as u64;
        // If it has not, HDF5 stores its chunks, so that a logger's file gets the very sizes and places of stock's.
        let has_repaid = rest.has_served(enough);
        if state.pending.has_writes() && occasion != Occasion::Write && !spares_journal {
            rest.interrupted(enough);
        }
        self.tell_extent(&served, &state.extent);
        let exceeds_cache = state.pending.bytes() as u64 > format.stock_cache;
        let route = match occasion {
            _ if is_stored_by_stock && (has_repaid || exceeds_cache || format.is_unfiltered()) => Route::ForFlush,
            _ if exceeds_cache => Route::Early,
            // The program may well go on writing to them.
            _ => Route::ThroughHdf5,
        };
        state.pending.keys().into_iter().for_each(|chunk| self.release(&served, &mut state, chunk, route));
        drop((handling, state));
        Some(served)
    }

    /// A virtual dataset's extent may follow those of its sources.
    fn settle_extent(&mut self, id: Id) -> Option<()> {
        (!self.open.serving.active.is_empty()).then_some(())?;
        match self.key_of(id).and_then(|key| self.record(key)).map(|record| record.served.clone()) {
            Some(served) => {
                let extent = served.state.lock().extent.clone();
                self.tell_extent(&served, &extent)
            }
            None => {
                self.settle_dataset(id, Occasion::Look);
                Some(())
            }
        }
    }

    /// Growth leaves what we hold as it is. Anything else is HDF5's to do.
    pub fn before_served_resize(&mut self, arguments: &Arguments, only_grows: bool) -> Option<()> {
        let upheavals = self.open.serving.upheavals;
        let record = self.key_of(self.subject).and_then(|key| self.record(key));
        let only_lengthens =
            record.filter(|record| record.known_at == Some(upheavals) && !only_grows).is_some_and(|record| {
                let mut state = record.served.state.lock();
                (state.allows_quick_reads, state.allows_quick_writes) = (false, false);
                state.may_grow_to(&record.served.format, arguments.array(1, state.extent.len()))
            });
        (!only_lengthens).then(|| self.settle_dataset(self.subject, Occasion::Change))
    }

    pub fn after_served_resize(&mut self, arguments: &Arguments) -> Option<()> {
        let upheavals = self.open.serving.upheavals;
        let record = self.record(self.key_of(self.subject)?).filter(|record| record.known_at == Some(upheavals))?;
        let (format, mut state) = (&record.served.format, record.served.state.lock());
        record.stored_extent = arguments.array(1, state.extent.len()).into();
        state.extent = record.stored_extent.clone();
        if format.allocates_early {
            state.frontier = state.frontier.max(format.grid.last_key(&state.extent));
        }
        Some(())
    }

    /// Before a call that may end an id.
    #[inline]
    pub fn settle_before_close(&mut self, id: Id) -> Option<()> {
        (self.library.has_served.load(Relaxed) || self.has_failures()).then_some(())?;
        let handle = self.open.handles.get(&id)?;
        let (number, key) = (handle.file, handle.key());
        let is_last_handle = match key {
            Some(key) => self
                .open
                .files
                .get(&number)?
                .records
                .contains_key(&key.address)
                .then(|| self.open.datasets[&key].ids.len() == 1)?,
            None => id.is(IdKind::File).then_some(false)?,
        };
        let leaves_dataset_open = key.is_some() && !is_last_handle;
        if leaves_dataset_open && !self.has_failures() || !self.hdf5.is_last_reference(id) {
            return None;
        }
        match key {
            Some(key) => {
                self.library.lanes.forget_dataset(id);
                if is_last_handle {
                    self.settle_record(key, Occasion::Close);
                }
                self.reports_failure_of(key);
            }
            None => {
                self.settle_before_file_closes(number);
                self.reports_failure_in(number);
            }
        }
        Some(())
    }

    /// A strong close takes the file's datasets and named types with it.
    pub fn settle_before_file_closes(&mut self, number: FileNumber) {
        self.library.type_changes.fetch_add(1, Relaxed);
        self.settle_file(number, Occasion::Look);
    }

    /// For good, or until the file's datasets are examined anew.
    pub fn stop_serving(&mut self, file: FileNumber) -> Option<()> {
        self.settle_file(file, Occasion::Look);
        let addresses: Vec<u64> = self.open.files.get(&file)?.records.keys().copied().collect();
        addresses.into_iter().for_each(|address| _ = self.drop_record(ObjectKey { file, address }));
        Some(())
    }
}
