//! Hands HDF5 what we hold back, before a call that could observe it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Work;
use super::arguments::Arguments;
use super::open::Layout;
use super::sight::Sight;
use super::storing::Haste;
use super::table::{Call, Handler};
use crate::chunks::{Origin, Served};
use crate::hdf5::{FileNumber, Id, IdKind, ObjectKey};
use crate::limits::pace::Share;
use crate::queue::Route;

/// Settling costs a load of each unfinished chunk later on. That takes about this many gathered writes to repay, and
/// one more for each so many bytes of a chunk.
const REPAYS: (u64, usize) = (8, 2 << 10);
/// From this size on, libdeflate's gain at a flush alone repays it.
const REPAYING_CHUNK: usize = 16 << 10;
/// Flushes after closes may take this share of the time, with this much to begin with.
const FLUSH_TIME: Share = Share { one_in: 25, at_first: Duration::from_millis(10) };

/// What the coming call may do to a dataset.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Look,
    /// It stores all of the dataset that HDF5's own cache holds.
    Flush,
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
            Sight::DatasetToWrite => self.settle_dataset(self.subject, Occasion::Write),
            Sight::Datasets { to_write } => {
                let occasion = if to_write { Occasion::Write } else { Occasion::Look };
                arguments.array(1, arguments.word(0) as usize).iter().for_each(|&id| self.settle_dataset(id, occasion));
            }
            Sight::Object { refreshes } => {
                self.settle_dataset(self.subject, Occasion::Flush);
                let key = self.key_of(self.subject)?;
                self.reports_failure_of(key);
                refreshes.then(|| self.drop_record(key));
            }
            Sight::Everything => self.settle_all(Occasion::Change),
        }
        if matches!(call.handler, Handler::Flush { whole_file: true })
            && (self.library.has_gathered.load(Relaxed) || self.has_failures())
        {
            let number = self.subject_file()?;
            self.settle_file(number, Occasion::Flush);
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

    fn settle_file(&mut self, file: FileNumber, occasion: Occasion) {
        let mut addresses: Vec<u64> = self.open.serving.active.remove(&file).unwrap_or_default().into_iter().collect();
        addresses.sort_unstable();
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

    fn may_be_virtual(&mut self, key: ObjectKey, id: Id) -> bool {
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
            Occasion::Look => {}
            Occasion::Flush => record.lent_at = None,
            Occasion::Change => record.known_at = None,
            Occasion::Write => {
                let mut state = record.served.state.lock();
                record.served.drop_clean_chunks(&mut state);
                state.frontier = record.served.format.grid.last_key(&state.extent);
                drop(state);
                self.lend(key, 0, Origin::Stored);
            }
        }
        Some(())
    }

    fn release_all(&mut self, key: ObjectKey, occasion: Occasion) -> Option<Arc<Served>> {
        let served = self.record(key)?.served.clone();
        let (format, mut state) = (&served.format, served.state.lock());
        let handling = (!state.pending.is_empty()).then(|| served.handling());
        (state.allows_quick_reads, state.allows_quick_writes) = (false, false);
        let rest = &mut self.record(key)?.rest;
        rest.served(state.pending.progress());
        served.goes_through_hdf5.fetch_and(occasion != Occasion::Flush, Relaxed);
        let repays_itself =
            occasion == Occasion::Flush && !format.is_unfiltered() && format.chunk_bytes >= REPAYING_CHUNK;
        if !state.pending.is_empty() && occasion != Occasion::Write && !repays_itself {
            rest.interrupted(REPAYS.0 + (format.chunk_bytes / REPAYS.1) as u64);
        }
        self.tell_extent(&served, &state.extent);
        let route = match occasion {
            Occasion::Flush => Route::Now,
            _ if state.pending.bytes() as u64 > format.stock_cache => Route::WhenSafe,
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
            state.frontier = format.grid.last_key(&state.extent);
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
        self.hdf5.is_last_reference(id).then_some(())?;
        match key {
            Some(key) => {
                self.library.lanes.forget_dataset(id);
                if is_last_handle {
                    let file = self.open.files.get_mut(&number)?;
                    let record = file.records.get(&key.address)?;
                    let rewrites =
                        || record.is_lent(file) || record.served.state.lock().pending.changes_stored_chunks();
                    file.owes_flush |=
                        file.is_durable() && !file.is_parents && record.served.format.may_move_chunks() && rewrites();
                    self.settle_record(key, Occasion::Flush);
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

    /// Closing a dataset rewrites the filtered chunks that were changed, which frees flushed space. Which of them stock
    /// would keep in a kill is luck, so only a flush is sure to keep them all.
    pub fn flush_if_owed(&mut self, number: FileNumber) -> Option<()> {
        std::mem::take(&mut self.open.files.get_mut(&number)?.owes_flush).then_some(())?;
        let began = self.open.serving.flush_time.begin(FLUSH_TIME)?;
        self.with_file_id(number, |work, id| work.flush_if_durable(number, id));
        self.open.serving.flush_time.end(FLUSH_TIME, began);
        Some(())
    }

    /// After HDF5's own cache has been used for a dataset. If that holds changes to flushed, filtered chunks, any write
    /// to the disk may have moved one, and the next could land on its old place.
    pub fn note_moved_chunks(&mut self, key: ObjectKey) -> Option<()> {
        let file = self.open.files.get(&key.file).filter(|file| file.is_durable() && !file.is_parents)?;
        file.records.get(&key.address).filter(|record| record.changed_stored_at == Some(file.flushes.begun))?;
        self.library
            .disk
            .with(file.descriptor, |seen| seen.transfer_may_have_moved_chunk)?
            .then(|| self.open.serving.torn = Some(key.file))
    }

    /// At the end of a transfer that has succeeded.
    #[inline]
    pub fn flush_if_torn(&mut self) {
        if let Some(number) = self.open.serving.torn.take_if(|_| self.is_outermost) {
            self.open.files.get_mut(&number).into_iter().for_each(|file| file.owes_flush = true);
            self.flush_if_owed(number);
        }
    }

    /// For good, or until the file's datasets are examined anew.
    pub fn stop_serving(&mut self, file: FileNumber) -> Option<()> {
        self.settle_file(file, Occasion::Look);
        let addresses: Vec<u64> = self.open.files.get(&file)?.records.keys().copied().collect();
        addresses.into_iter().for_each(|address| _ = self.drop_record(ObjectKey { file, address }));
        Some(())
    }
}
