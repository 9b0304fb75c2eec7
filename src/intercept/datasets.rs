//! Handlers for creating and opening datasets, which is when HDF5's chunk cache gets its size.

use std::sync::atomic::Ordering::Relaxed;

use super::Work;
use super::arguments::Arguments;
use super::open::{Dataset, File, Imposed, Naming};
use crate::hdf5::{ChunkCache, FileNumber, Id, ObjectKey};
use crate::ledger;
use crate::limits::chunk_cache;
use crate::settings::Limit;

/// A virtual dataset is bounded again only if it last stayed open this many times as long as bounding takes.
const REPAYS: u32 = 20;

impl File {
    pub fn closed(&mut self, address: u64, dataset: &Dataset) {
        if let Some((opened, cost)) = dataset.virtual_since {
            match opened.elapsed() < cost * REPAYS {
                true => self.brief_virtuals.insert(address, cost),
                false => self.brief_virtuals.remove(&address),
            };
        }
    }
}

impl Work<'_> {
    pub fn chunk_cache_limit(&self) -> Limit {
        self.open.policy.filter(|_| self.open.passive.is_none()).map_or(Limit::Keep, |policy| policy.chunk_cache)
    }

    /// Whether the slot table of a dataset that is about to be opened is worth thinning out.
    pub fn crowd_is_growing(&mut self) -> bool {
        self.chunk_cache_limit() == Limit::Auto && self.open.dataset_crowd.is_growing(self.open.datasets.len())
    }

    /// The cache that an access list asks for in a file that we may act on.
    pub fn asked_cache(&mut self, number: FileNumber, access: Id) -> Option<ChunkCache> {
        self.tamed_descriptor(number)?;
        let of_file = self.with_file_id(number, |work, id| work.hdf5.chunk_cache_of_file(id))?;
        Some(self.hdf5.chunk_cache_in(access).or(of_file))
    }

    /// Creates the dataset in the program's stead, if it is to have another cache. If that fails, the program's own
    /// call follows and fails in its own way.
    pub fn before_create(&mut self, arguments: &Arguments, at: [u8; 2], access_at: Option<u8>) -> Option<Id> {
        let (hdf5, limit) = (self.hdf5, self.chunk_cache_limit());
        let cannot_evict = chunk_cache::is_crowd(self.open.datasets.len()) && !hdf5.has_direct_chunks();
        if limit == Limit::Keep || limit == Limit::Auto && !cannot_evict {
            return None;
        }
        let [element, space, creation] = [at[0], at[0] + 1, at[1]].map(|at| arguments.id(at));
        let chunking = hdf5.planned_chunking(creation, element, space)?;
        let programs = arguments.id_or_default(access_at);
        let asked = self.asked_cache(self.subject_file()?, programs)?;
        let ours = match limit {
            Limit::Bytes(bytes) => chunk_cache::sized(bytes, asked, &chunking, true),
            _ => chunk_cache::for_appending(asked, &chunking),
        }?;
        let access = hdf5.access_with(programs, ours)?;
        let id = match access_at {
            Some(at) => hdf5.attempt(|| arguments.call(Some((at, access.id)))),
            None => hdf5.create_dataset(self.subject, arguments.text(1)?, [element, space, creation], access.id),
        }?;
        if let Some(key) = self.register(id, Naming::Known) {
            self.open.datasets.entry(key).or_default().imposed = Some(Imposed { ours, shown: asked });
        }
        Some(id)
    }

    pub fn after_create(&mut self, id: Id, naming: Naming, creation: Id) -> Option<()> {
        let key = self.register(id, naming)?;
        // A deleted dataset may have had this address.
        self.drop_record(key);
        self.open.handles.get_mut(&id)?.naming = naming;
        let dataset = self.open.datasets.get_mut(&key)?;
        dataset.was_created = true;
        // Asking the dataset itself would take several calls.
        let will_matter = self.library.has_served.load(Relaxed) || self.library.disk.protects_data.load(Relaxed);
        dataset.is_virtual = will_matter.then(|| self.hdf5.makes_virtual(creation));
        self.note_new_storage(key);
        Some(())
    }

    /// Gives the id that the program is to get, which is another if the dataset had to be opened anew. It is not if
    /// that would call the program back a second time.
    pub fn after_open_dataset(&mut self, id: Id, naming: Naming, arguments: &Arguments, access: Id) -> Id {
        let Some(key) = self.register(id, naming) else { return id };
        if ledger::watches() && naming == Naming::Known {
            self.name_large_group(id, key);
        }
        self.extend_lane(key, id);
        let Some(imposed) = self.cache_for_opened(id, key, access) else { return id };
        if self.hdf5.has_link_callback(access) {
            return id;
        }
        let reopened = self.reopen(id, key, imposed.ours, arguments, access);
        if let Some(new) = reopened.filter(|new| new.0 >= 0) {
            let virtual_since = self.open.datasets.get(&key).and_then(|dataset| dataset.virtual_since);
            // The old id goes last, so that the file stays known.
            self.register(new, naming);
            self.forget(id);
            if let Some(dataset) = self.open.datasets.get_mut(&key) {
                dataset.imposed = Some(imposed);
                dataset.virtual_since = virtual_since.map(|(since, _)| (since, since.elapsed()));
            }
        }
        reopened.unwrap_or(id)
    }

    fn cache_for_opened(&mut self, id: Id, key: ObjectKey, access: Id) -> Option<Imposed> {
        let limit = self.chunk_cache_limit();
        // The first open of a dataset decides its cache.
        self.open.datasets.get(&key).filter(|dataset| dataset.ids.len() == 1 && limit != Limit::Keep)?;
        if let Limit::Bytes(bytes) = limit
            && let Some(chunking) = self.hdf5.chunking(id)
        {
            let asked = self.asked_cache(key.file, access)?;
            let ours = chunk_cache::sized(bytes, asked, &chunking, self.open.files.get(&key.file)?.is_writable)?;
            return Some(Imposed { ours, shown: asked });
        }
        self.cache_for_virtual(id, key, access, limit)
    }

    /// Closes a dataset, opens it by address with our cache, and repeats the program's call, which then shares that
    /// cache. So every route gets it, even one that takes no access list. `None` if `id` was left as it is.
    fn reopen(&mut self, id: Id, key: ObjectKey, ours: ChunkCache, arguments: &Arguments, access: Id) -> Option<Id> {
        let hdf5 = self.hdf5;
        let (first, again) = {
            let (access, file) = (hdf5.access_with(access, ours)?, hdf5.file_of(id)?);
            hdf5.close(id);
            (hdf5.open_dataset_at(file.id, key, access.id), hdf5.attempt(|| arguments.call(None)))
        };
        let reopened = again.or_else(|| first.map(|first| first.give_away()));
        Some(reopened.unwrap_or_else(|| {
            self.forget(id);
            hdf5.repeat(|| arguments.call(None)).unwrap_or(Id(-1))
        }))
    }

    pub fn after_get_dataset_access(&mut self, access: Id) -> Option<()> {
        let dataset = self.open.handles.get(&self.subject).and_then(|handle| self.open.datasets.get(&handle.key()?));
        let mut candidates =
            dataset.and_then(|dataset| dataset.imposed.as_ref()).into_iter().chain(&self.open.inherited);
        let first = candidates.next()?;
        let found = self.hdf5.chunk_cache_in(access);
        let imposed = std::iter::once(first).chain(candidates).find(|imposed| imposed.ours == found)?;
        self.hdf5.set_chunk_cache(access, imposed.shown)
    }
}
