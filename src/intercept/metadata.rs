//! Handlers that apply the policy for metadata caches, and hide it from the program's getters.

use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use super::Work;
use super::arguments::Arguments;
use super::disk::Descriptors;
use super::open::File;
use super::storing::Haste;
use crate::hdf5::{CacheConfig, FileNumber, Id};
use crate::limits::metadata_cache::MetadataCache;

/// All files are looked at this often, to shrink what is no longer needed. The clock is read once in so many calls.
const ROUND: Duration = Duration::from_millis(100);
const CALLS_PER_CLOCK: u32 = 16;

impl File {
    /// Whether evicting from its cache could tear nothing that was flushed.
    fn may_be_lean(&self, changes: u64) -> bool {
        !self.is_durable() || self.changes_at_flush == Some(changes) && self.handles() > 0
    }
}

impl Work<'_> {
    /// Before a call that may dirty metadata.
    #[inline]
    pub fn before_change(&mut self) {
        self.open.changes += 1;
        if !self.open.exposed.is_empty() {
            std::mem::take(&mut self.open.exposed).into_iter().for_each(|number| _ = self.give_room(number));
        }
    }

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
            self.open.by_descriptor.get(&fd).copied().map(|number| self.tend_cache(number, None));
        }
    }

    fn examine_all(&mut self) {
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
        self.open.files.get(&number).filter(|file| file.is_lean && !(file.is_writable && file.file_ids.is_empty()))?;
        self.with_file_id(number, |work, id| {
            work.resize(number, id, None)?;
            work.set_cache(number, id, true)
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
        let (now, usage) = (round.unwrap_or_else(Instant::now), self.hdf5.cache_use(id)?);
        let file = self.open.files.get_mut(&number)?;
        let may_be_lean = file.may_be_lean(self.open.changes);
        let is_written = file.is_writable && file.changes_at_flush != Some(self.open.changes);
        let cache = file.cache.as_mut()?;
        let Descriptors { open, history, .. } = &mut *self.library.disk.descriptors();
        let mut reloads = file.descriptor.and_then(|fd| open.get_mut(&fd)).map(|seen| &mut seen.reloads);
        let distance = match reloads.as_mut() {
            // Within a call, HDF5 has made room for a large entry, but for nothing beside it.
            _ if file.is_lean && usage.limit > cache.size => Some(usage.limit),
            Some(reloads) if reloads.is_due() => Some(reloads.verdict(history, now, usage.limit, is_written)),
            _ => None,
        };
        let resized = distance.is_some_and(|distance| cache.grow(usage.limit, distance, file.datasets, now))
            || round.is_some() && cache.shrink(file.datasets, now);
        if let Some(reloads) = reloads.filter(|_| resized) {
            reloads.resized(history, now);
        }
        (resized || may_be_lean && !file.is_lean && cache.is_bloated(usage.held)).then_some(())
    }

    /// Makes a file's cache lean if it may be, and roomy if not.
    pub fn configure_cache(&mut self, number: FileNumber, id: Id) -> Option<()> {
        let file = self.open.files.get_mut(&number)?;
        let cache = file.cache.as_ref()?;
        if !cache.asked.evictions_enabled {
            file.cache = None;
            return self.pass_through(number, "the program turned evictions off");
        }
        let lean = file.may_be_lean(self.open.changes);
        self.set_cache(number, id, lean)
    }

    fn set_cache(&mut self, number: FileNumber, id: Id, lean: bool) -> Option<()> {
        let file = self.open.files.get_mut(&number)?;
        let is_durable = file.is_durable();
        let cache = file.cache.as_mut()?;
        if is_durable && !file.is_lean {
            cache.saw_room(self.hdf5.cache_use(id)?.limit);
        }
        let config = if lean {
            cache.lean()
        } else {
            let loads = self.library.disk.with(file.descriptor, |seen| seen.reloads.loads);
            cache.roomy(loads.unwrap_or(u64::MAX), file.datasets)
        };
        self.hdf5.set_cache_config(id, &config)?;
        if lean && is_durable && !file.is_lean {
            self.open.exposed.insert(number);
        }
        file.is_lean = lean;
        self.publish_notes(number);
        Some(())
    }

    pub fn give_room(&mut self, number: FileNumber) -> Option<()> {
        self.open.files.get(&number).filter(|file| file.is_lean)?;
        self.open.exposed.remove(&number);
        self.with_file_id(number, |work, id| work.set_cache(number, id, false))
    }

    /// Gives a cache back to HDF5's own control for good, at no less than the size that it would have by now.
    pub fn release_cache(&mut self, number: FileNumber) -> Option<()> {
        self.give_room(number);
        let asked = self.open.files.get_mut(&number)?.cache.take()?.asked;
        self.with_file_id(number, |work, id| work.hdf5.set_cache_config(id, &asked))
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
        (cache.asked, file.is_lean) = (asked, false);
        self.configure_cache(number, id)
    }
}
