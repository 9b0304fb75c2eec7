//! Handlers that apply the policy for metadata caches, and hide it from the program's getters.

use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use super::Work;
use super::arguments::Arguments;
use super::disk::{Descriptor, Descriptors};
use super::storing::Haste;
use crate::hdf5::{CacheConfig, FileNumber, Id};
use crate::limits::metadata_cache::MetadataCache;
use crate::storage::{KeptBlocks, USUAL_ROOM};

/// All files are looked at this often, to shrink what is no longer needed. The clock is read once in so many calls.
const ROUND: Duration = Duration::from_millis(100);
const CALLS_PER_CLOCK: u32 = 16;

impl Descriptor {
    /// Sizes what stands in for the part of stock's cache that ours lacks.
    fn follow_stocks_cache(&mut self, cache: &MetadataCache) {
        if let Some(snapshot) = &mut self.snapshot {
            snapshot.set_room(cache.stock_size(self.reloads.loads));
        }
        // HDF5's lock keeps other writers out, so then the blocks only spare reads, and are not worth more memory.
        if let Some(kept) = &mut self.kept {
            kept.set_room(cache.stock_size(if self.is_locked { 0 } else { kept.misses }));
        }
    }
}

impl Work<'_> {
    /// Between calls: attends to the files that have been loading, and now and then to all.
    #[inline]
    pub fn tend(&mut self) {
        if self.library.disk.has_news() {
            self.tend_busy();
        }
        self.store(Haste::BeforeReturning);
        self.open.calls = self.open.calls.wrapping_add(1);
        if self.open.calls.is_multiple_of(CALLS_PER_CLOCK) {
            self.make_round();
        }
    }

    #[cold]
    fn tend_busy(&mut self) {
        self.forget_closed_files();
        for fd in self.library.disk.take_busy() {
            if !self.open.by_descriptor.contains_key(&fd) {
                self.examine_all();
            }
            if let Some(&number) = self.open.by_descriptor.get(&fd) {
                self.tend_journal(number);
                let is_costly = |seen: &mut Descriptor| seen.has_chunk_nodes || seen.reloads.loaded_bytes > USUAL_ROOM;
                if self.library.disk.with(Some(fd), is_costly) == Some(true) {
                    self.stop_keeping_stock_cache(number);
                }
                self.tend_cache(number, None);
            }
        }
    }

    pub fn examine_all(&mut self) {
        let unexamined = self.open.files.iter().filter(|(_, file)| !file.is_examined);
        let numbers: Vec<FileNumber> = unexamined.map(|(&number, _)| number).collect();
        numbers.into_iter().for_each(|number| _ = self.examine(number, None));
    }

    #[cold]
    fn make_round(&mut self) {
        let now = Instant::now();
        if now < *self.open.next_round.get_or_insert(now + ROUND) {
            return;
        }
        self.open.file_numbers().into_iter().for_each(|number| _ = self.tend_cache(number, Some(now)));
        // With very many files, rounds get rarer instead of costlier.
        self.open.next_round = Some(now + ROUND.max(now.elapsed() * 100).min(ROUND * 50));
        crate::chunks::cache::make_round();
        self.trim_if_due(true);
    }

    /// One call can reload the same blocks for seconds. Growing changes only a few numbers in the cache, so it is safe
    /// in the middle of a load; but closing a borrowed id could flush.
    #[cold]
    pub fn grow_within_call(&mut self, fd: RawFd) -> Option<()> {
        let number = *self.open.by_descriptor.get(&fd)?;
        self.open
            .files
            .get(&number)
            .filter(|file| file.cache.is_some() && !(file.is_writable && file.file_ids.is_empty()))?;
        self.with_file_id(number, |work, id| {
            work.resize(number, id, None)?;
            work.configure_cache(number, id)
        })
    }

    /// Grows a file's cache if its reloads call for it. In a round, tries to shrink it.
    pub fn tend_cache(&mut self, number: FileNumber, round: Option<Instant>) -> Option<()> {
        self.open.files.get(&number)?.cache.as_ref()?;
        self.with_file_id(number, |work, id| {
            work.resize(number, id, round)?;
            work.configure_cache(number, id)?;
            work.hdf5.touch_cache(id);
            Some(())
        })
    }

    /// Decides on a size. `None` if the cache can stay as it is.
    fn resize(&mut self, number: FileNumber, id: Id, round: Option<Instant>) -> Option<()> {
        let (now, limit) = (round.unwrap_or_else(Instant::now), self.hdf5.cache_limit(id)?);
        let file = self.open.files.get_mut(&number)?;
        let cache = file.cache.as_mut()?;
        let Descriptors { open, history, .. } = &mut *self.library.disk.descriptors();
        let mut seen = file.descriptor.and_then(|fd| open.get_mut(&fd));
        if let Some(seen) = &mut seen {
            seen.follow_stocks_cache(cache);
        }
        let is_written = seen.as_ref().is_some_and(|seen| seen.has_been_written);
        let mut reloads = seen.map(|seen| &mut seen.reloads);
        let distance = match reloads.as_mut() {
            // Within a call, HDF5 has made room for a large entry, but for nothing beside it.
            _ if limit > cache.size => Some(limit),
            Some(reloads) if reloads.is_due() => Some(reloads.verdict(history, now, limit, is_written)),
            _ => None,
        };
        let resized = distance.is_some_and(|distance| cache.grow(limit, distance, file.datasets, now))
            || round.is_some() && cache.shrink(file.datasets, now);
        if let Some(reloads) = reloads.filter(|_| resized) {
            reloads.resized(history, now);
        }
        resized.then_some(())
    }

    /// Gives a file's cache the size that we want.
    pub fn configure_cache(&mut self, number: FileNumber, id: Id) -> Option<()> {
        let file = self.open.files.get_mut(&number)?;
        let cache = file.cache.as_ref()?;
        if !cache.asked.evictions_enabled {
            file.cache = None;
            return self.pass_through(number, "the program turned evictions off");
        }
        self.library.disk.with(file.descriptor, |seen| {
            seen.is_smaller = true;
            seen.follow_stocks_cache(cache);
        });
        self.hdf5.set_cache_config(id, &cache.lean())?;
        self.publish_notes(number);
        Some(())
    }

    /// Gives a cache back to HDF5's own control for good.
    pub fn release_cache(&mut self, number: FileNumber) -> Option<()> {
        let asked = self.open.files.get_mut(&number)?.cache.take()?.asked;
        // Otherwise it would start from our size.
        let config = CacheConfig { set_initial_size: true, ..*asked };
        self.with_file_id(number, |work, id| work.hdf5.set_cache_config(id, &config))
    }

    /// Before a call that has HDF5 drop an object's metadata and load it anew.
    pub fn before_refresh(&mut self) -> Option<()> {
        let fd = self.subject_file().and_then(|number| self.descriptor_of(number));
        self.library.disk.with(fd, |seen| seen.kept.as_mut().map(KeptBlocks::forget))?
    }

    /// Before a flush of one object. A transfer of several datasets loads parts of one's index under another's tag, and
    /// HDF5 2 then fails to flush either by itself. Stock's cache might have held those parts already.
    pub fn flush_mistagged_entries(&mut self) {
        if self.open.has_transferred_many
            && let Some(number) = self.subject_file()
            && self.open.files.get(&number).is_some_and(|file| file.is_writable && file.cache.is_some())
        {
            self.flush_for_commit(number);
        }
    }

    fn subject_cache(&mut self) -> Option<&mut MetadataCache> {
        let number = self.subject_file()?;
        self.open.files.get_mut(&number)?.cache.as_mut()
    }

    pub fn after_get_cache_config(&mut self, arguments: &mut Arguments) -> Option<()> {
        arguments.put::<CacheConfig>(1, *self.subject_cache()?.asked);
        Some(())
    }

    /// The limits are the program's; what the cache holds is told truly.
    pub fn after_get_cache_size(&mut self, arguments: &mut Arguments) -> Option<()> {
        let CacheConfig { initial_size, min_clean_fraction, .. } = *self.subject_cache()?.asked;
        arguments.put(1, initial_size);
        arguments.put(2, (initial_size as f64 * min_clean_fraction) as usize);
        Some(())
    }

    pub fn after_set_cache_config(&mut self, arguments: &Arguments) -> Option<()> {
        let (number, id) = (self.subject_file()?, self.subject);
        let file = self.open.files.get_mut(&number)?;
        let cache = file.cache.as_mut()?;
        let mut asked = self.hdf5.cache_config(id)?;
        // Unless it named a size, HDF5 has kept ours where the program expects its own.
        if !arguments.array::<CacheConfig>(1, 1).first()?.set_initial_size {
            asked.initial_size = cache.asked.initial_size.clamp(asked.min_size, asked.max_size);
        }
        cache.asked = asked;
        self.configure_cache(number, id)
    }
}
