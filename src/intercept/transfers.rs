//! Handlers for the transfers and resizes that HDF5 makes: they count, and evict chunks that have been finished.

use super::Work;
use super::arguments::Arguments;
use super::open::Writes;
use super::table::Direction;
use crate::hdf5::{Chunking, Id, IdKind, ObjectKey, Region};
use crate::ledger;
use crate::limits::appends::Appends;
use crate::limits::chunk_cache::is_crowd;

use crate::settings::Limit;

/// The dataset, the element type in memory and the selection in the file, of a transfer that has succeeded.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub dataset: Id,
    pub element: Id,
    pub selection: Id,
}

/// A chunk could not be stored. HDF5's error stack says why, and the program's call must fail with it.
pub struct StoreFailed;

impl Direction {
    #[inline]
    pub fn count(self, total: &mut ledger::Counters, bytes: u64) {
        match self {
            Self::Read => (total.reads, total.bytes_read) = (total.reads + 1, total.bytes_read + bytes),
            Self::Write => (total.writes, total.bytes_written) = (total.writes + 1, total.bytes_written + bytes),
        }
    }
}

impl Work<'_> {
    pub fn count(&mut self, dataset: Id, direction: Direction, bytes: impl FnOnce(&Self) -> Option<u64>) {
        if ledger::counts_calls() {
            let (account, bytes) = (self.account_of(dataset), bytes(self).unwrap_or(0));
            self.library.book.accounts().add(account, |total| direction.count(total, bytes));
        }
    }

    #[inline]
    pub fn count_transfer(&mut self, Transfer { dataset, element, selection }: Transfer, direction: Direction) {
        if ledger::counts_calls() {
            self.count_passed(dataset, element, selection, direction);
        }
    }

    #[inline]
    pub fn key_of(&self, dataset: Id) -> Option<ObjectKey> {
        self.open.handles.get(&dataset)?.key()
    }

    /// After a write that went around HDF5's cache, or whose place we do not know.
    pub fn stop_following(&mut self, dataset: Id) -> Option<()> {
        let key = self.key_of(dataset)?;
        self.open.datasets.get_mut(&key)?.writes = Writes::Other;
        Some(())
    }

    #[inline]
    pub fn after_write(&mut self, transfer: Transfer) -> Option<StoreFailed> {
        let key = self.key_of(transfer.dataset)?;
        let is_crowd = is_crowd(self.open.datasets.len());
        let writes = &mut self.open.datasets.get_mut(&key)?.writes;
        match writes {
            Writes::None => *writes = Writes::Some,
            Writes::Some if !is_crowd => {}
            Writes::Other => {}
            _ if !self.is_calm || !transfer.selection.is(IdKind::Dataspace) => *writes = Writes::Other,
            Writes::Some => {
                let appends = self.follow(transfer.dataset, key, &self.hdf5.region(transfer.selection)?);
                self.open.datasets.get_mut(&key)?.writes = appends.map_or(Writes::Other, Writes::Appends);
                return self.evict_finished(transfer, key);
            }
            Writes::Appends(_) => return self.evict_finished(transfer, key),
        }
        None
    }

    /// How a dataset is chunked and how many chunks HDF5 caches, if we may evict them.
    fn evictable(&mut self, dataset: Id, key: ObjectKey) -> Option<(Chunking, u64)> {
        (self.chunk_cache_limit() != Limit::Keep && self.hdf5.has_direct_chunks()).then_some(())?;
        self.tamed_descriptor(key.file)?;
        let (chunking, cache) = (self.hdf5.chunking(dataset)?, self.hdf5.chunk_cache_of_dataset(dataset)?);
        let capacity = (cache.bytes as u64 / chunking.chunk_bytes.max(1)).min(cache.slots as u64);
        Some((chunking, capacity))
    }

    #[cold]
    fn follow(&mut self, dataset: Id, key: ObjectKey, write: &Region) -> Option<Box<Appends>> {
        let (chunking, capacity) = self.evictable(dataset, key)?;
        self.open.datasets.get_mut(&key)?.extent = Some(chunking.extent.clone());
        Appends::follow(chunking, capacity, write).map(Box::new)
    }

    #[inline]
    fn evict_finished(&mut self, transfer: Transfer, key: ObjectKey) -> Option<StoreFailed> {
        let hdf5 = self.hdf5;
        self.open.files.get(&key.file).filter(|file| file.notes.passed_through.is_none())?;
        let dataset = self.open.datasets.get_mut(&key)?;
        let (Writes::Appends(appends), Some(extent)) = (&mut dataset.writes, &dataset.extent) else { return None };
        if appends.takes_on_trust(extent) {
            return None;
        }
        let (write, may_repeat) = (hdf5.region(transfer.selection)?, || hdf5.selects_points(transfer.selection));
        let Ok(mut layers) = appends.wrote(&write, may_repeat, extent) else {
            dataset.writes = Writes::Other;
            return None;
        };
        if let Some(file) = self.open.files.get_mut(&key.file).filter(|_| !layers.is_empty()) {
            file.has_early_chunks = true;
        }
        let evict = |layer| appends.each_corner(layer, extent, |corner| hdf5.evict_chunk(transfer.dataset, corner));
        layers.try_for_each(evict).is_none().then_some(StoreFailed)
    }

    #[inline]
    pub fn before_resize(&mut self, arguments: &Arguments, only_grows: bool) -> Option<()> {
        let key = self.key_of(self.subject)?;
        self.note_new_storage(key);
        let dataset = self.open.datasets.get_mut(&key)?;
        dataset.was_resized = true;
        let old = dataset.extent.as_ref().filter(|_| !only_grows)?;
        if old.iter().zip(arguments.array::<u64>(1, old.len())).any(|(old, new)| new < old) {
            self.note_deletion();
        }
        Some(())
    }

    /// A resize that failed may have been done in part.
    #[inline]
    pub fn after_resize(&mut self, arguments: &Arguments, only_grows: bool, succeeded: bool) -> Option<()> {
        let key = self.key_of(self.subject)?;
        let dataset = self.open.datasets.get_mut(&key)?;
        let extent = dataset.extent.as_mut()?;
        let new: &[u64] = if succeeded { arguments.array(1, extent.len()) } else { &[] };
        if matches!(&dataset.writes, Writes::Appends(appends) if !succeeded || !appends.only_lengthens(extent, new)) {
            dataset.writes = Writes::Some;
        }
        for (side, &new) in extent.iter_mut().zip(new).filter(|(side, new)| !only_grows || **new > **side) {
            *side = new;
        }
        if !succeeded {
            dataset.extent = None;
        }
        Some(())
    }
}
