//! Tells the ledger what its findings need to know: how datasets are stored, and what each transfer selects.
//!
//! Without a log, transfers are at most counted. It only asks, and only about a dataset that the program has just used.

use std::sync::atomic::Ordering::Relaxed;

use super::table::Direction;
use super::{Library, Work};
use crate::KIB;
use crate::chunks::Selection;
use crate::hdf5::{Chunking, Id, IdKind, ObjectKey, Space};
use crate::ledger::findings::{Description, Member, Need, Route, Sources, Storage, TINY, Transfer};
use crate::ledger::{self, AccountId, Meter};
use crate::settings::Limit;

/// Below this size, a dataset has too few chunks to matter until it is used a second time.
const SMALL: u64 = 32 * KIB;

impl Direction {
    #[inline]
    fn transfer(self, bytes: u64, route: Route) -> Transfer {
        Transfer { writes: self == Self::Write, bytes, route, scattered: None }
    }

    /// Counts a transfer that never reached HDF5. `in_file` is `None` for `H5S_ALL`.
    #[inline]
    pub fn count_shortcut(self, meter: &Meter, bytes: u64, in_file: Option<&Space>) {
        meter.add_shortcut(|total| self.count(total, bytes), self.transfer(bytes, Route::Shortcut), in_file);
    }
}

impl Work<'_> {
    /// Counts a transfer whose selection we have worked out.
    #[inline]
    pub fn count_planned(&mut self, direction: Direction, route: Route, selection: &Selection, element_bytes: usize) {
        if ledger::counts_calls() {
            let transfer = direction.transfer(selection.elements() * element_bytes as u64, route);
            if let Some((account, _)) =
                self.count_watched([self.subject, Id::DEFAULT], direction, transfer, element_bytes as u64)
            {
                self.library.book.accounts().selected(account, transfer, selection);
            }
        }
    }

    /// Counts a transfer that HDF5 has made. Asking for more than a selection's box could change how HDF5 keeps it.
    #[inline(never)]
    pub fn count_passed(&mut self, dataset: Id, element: Id, in_file: Id, direction: Direction) -> Option<()> {
        let [elements, element_bytes] = self.hdf5.transfer_size(dataset, element, in_file).unwrap_or_default();
        let transfer = direction.transfer(elements * element_bytes, Route::Hdf5);
        let (account, rank) = self.count_watched([dataset, in_file], direction, transfer, element_bytes)?;
        let selection = match in_file.is(IdKind::Dataspace) {
            true => Selection::of_box(self.hdf5.bounds(in_file)?.take(rank)),
            false => Selection::all(&self.hdf5.extent(dataset)?)?,
        };
        let scattered = Some(elements).filter(|&elements| elements != selection.elements());
        self.library.book.accounts().selected(account, Transfer { scattered, ..transfer }, &selection);
        Some(())
    }

    /// Gives the dataset's account and rank if its watch wants the selection.
    fn count_watched(
        &mut self,
        [dataset, in_file]: [Id; 2],
        direction: Direction,
        transfer: Transfer,
        element_bytes: u64,
    ) -> Option<(AccountId, usize)> {
        let (account, book) = (self.account_of(dataset), self.library.book);
        let mut accounts = book.accounts();
        accounts.add(account, |total| direction.count(total, transfer.bytes));
        (ledger::watches() && transfer.bytes > 0).then_some(())?;
        let need = accounts.transferred(account, transfer, || book.ticks.load(Relaxed));
        drop(accounts);
        match need {
            Need::Nothing => None,
            Need::Selection { rank } => Some((account, rank)),
            Need::Description { is_brief } => {
                self.describe([dataset, in_file], account, element_bytes, is_brief).map(|rank| (account, rank))
            }
        }
    }

    /// Gives its rank, if it turns out to be chunked.
    #[cold]
    fn describe(
        &mut self,
        [id, in_file]: [Id; 2],
        account: AccountId,
        element_bytes: u64,
        is_brief: bool,
    ) -> Option<usize> {
        (self.is_calm && self.open.passive.is_none()).then_some(())?;
        let (key, hdf5) = (self.key_of(id)?, self.hdf5);
        let Space { extent, most, .. } =
            if in_file.is(IdKind::Dataspace) { hdf5.space_extent(in_file) } else { hdf5.transferred_space(id) }?;
        let bytes = extent.iter().fold(element_bytes, |bytes, &side| bytes.saturating_mul(side));
        let description = match () {
            () if is_brief && bytes < SMALL => Description::Small,
            () if hdf5.has_address(id) => Description::Plain,
            () => {
                let creation = hdf5.creation_of(id)?;
                match hdf5.mappings(creation.id) {
                    Some(mappings) => self.sources(key, mappings as u64),
                    None => match hdf5.chunking_with(id, creation.id, hdf5.type_of(id)?.id) {
                        Some(chunking) => Description::Chunked(self.storage(id, key, chunking)?),
                        None => Description::Plain,
                    },
                }
            }
        };
        let was_created = self.open.datasets.get(&key)?.was_created;
        let mut accounts = self.library.book.accounts();
        let watch = accounts.watch(account)?;
        watch.describe(description);
        watch.bytes = bytes;
        let (is_first, rank) = (watch.transfers == 1, watch.chunked().map(|chunked| chunked.storage.shape.len()));
        if is_first && bytes <= TINY && most == extent {
            accounts.file_watch(account)?.add_tiny(Member { address: key.address, bytes, was_created });
        }
        rank
    }

    fn storage(&self, id: Id, key: ObjectKey, chunking: Chunking) -> Option<Storage> {
        let (dataset, file) = self.open.datasets.get(&key).zip(self.open.files.get(&key.file))?;
        let cache = dataset.imposed.map(|imposed| imposed.shown).or_else(|| self.hdf5.chunk_cache_of_dataset(id))?;
        let is_tamed = file.descriptor.is_some() && file.notes.passed_through.is_none();
        Some(Storage {
            element_bytes: chunking.chunk_bytes / chunking.shape.iter().product::<u64>(),
            shape: chunking.shape[..].into(),
            can_grow: chunking.most.first() > chunking.extent.first(),
            extent: chunking.extent[..].into(),
            chunk_bytes: chunking.chunk_bytes,
            is_filtered: chunking.is_filtered,
            cache_bytes: cache.bytes as u64,
            cache_slots: cache.slots as u64,
            shows_loads: file.descriptor.is_some() && dataset.imposed.is_none(),
            is_resized: dataset.imposed.is_some(),
            may_evict: is_tamed && self.chunk_cache_limit() != Limit::Keep,
            metadata_limit: file.cache.as_ref().map(|cache| cache.asked.max_size as u64),
        })
    }

    fn sources(&self, key: ObjectKey, mappings: u64) -> Description {
        let ours = self.open.datasets.get(&key).and_then(|dataset| dataset.imposed).map(|imposed| imposed.ours);
        let inherited = self.open.inherited.iter().find(|inherited| Some(inherited.ours) == ours);
        let stock_cache_bytes = inherited.map(|inherited| inherited.shown.bytes as u64);
        Description::Virtual(Sources { mappings, stock_cache_bytes })
    }

    /// If opening this dataset has loaded a large heap of names, its path tells whose that is.
    #[inline(never)]
    pub fn name_large_group(&mut self, dataset: Id, key: ObjectKey) -> Option<()> {
        let heap = self.library.disk.descriptors().large_heap.take()?;
        (heap.call == self.library.activity().owner).then_some(())?;
        let path = self.hdf5.path(dataset)?;
        let group = path.rsplitn(heap.later_heaps + 2, |&byte| byte == b'/').last().filter(|group| !group.is_empty());
        let limit = self.open.files.get(&key.file)?.cache.as_ref().map(|cache| cache.asked.max_size as u64);
        let mut accounts = self.library.book.accounts();
        let watch = accounts.file_watch(heap.file)?;
        watch.suspect(heap.bytes, group.unwrap_or(b"/"));
        watch.metadata_limit = limit;
        Some(())
    }
}

impl Library {
    /// HDF5 has opened a file. Within a transfer, that is a source of a virtual dataset.
    pub fn watch_open(&self) {
        let activity = self.activity();
        if activity.moves_data {
            self.book.accounts().watch(activity.owner).into_iter().for_each(|watch| watch.opened_file());
        }
    }
}
