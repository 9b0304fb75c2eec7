//! The write queue's consumer, which hands finished chunks to HDF5.

use std::sync::atomic::Ordering::Relaxed;

use super::Work;
use super::library::Activity;
use crate::chunks::{Origin, Served};
use crate::hdf5::{Errors, Id, ObjectKey};
use crate::ledger;
use crate::queue::{Job, Route, workers};

/// How much must be stored, besides what is ready.
#[derive(Clone, Copy, PartialEq)]
pub enum Haste {
    /// What is beyond the queue's limits, unless each worker needs one of its chunks to be busy.
    WithinCall,
    /// What is beyond them in any case, since no later call may come.
    BeforeReturning,
    Everything,
}

impl Work<'_> {
    pub fn handle_of(&self, key: ObjectKey) -> Option<Id> {
        self.open.datasets.get(&key)?.ids.first().copied()
    }

    #[inline]
    pub fn store(&mut self, haste: Haste) {
        let queue = &self.library.queue;
        if queue.len() > 0 {
            self.store_while(&|| match haste {
                Haste::WithinCall => queue.is_full() && queue.len() > workers::count() + 1,
                Haste::BeforeReturning => queue.is_full(),
                Haste::Everything => true,
            });
        }
    }

    #[inline]
    pub fn store_all_of(&mut self, served: &Served) {
        if served.queued.load(Relaxed) > 0 {
            self.store_while(&|| served.queued.load(Relaxed) > 0);
        }
    }

    fn store_while(&mut self, is_needed: &dyn Fn() -> bool) {
        let (queue, activity) = (&self.library.queue, self.library.activity());
        while let Some(job) = queue.next(&mut self.open.serving.arrived, is_needed()) {
            // A panic must not lose a chunk in silence.
            let outcome = crate::system::process::contain(|| self.store_job(&job));
            queue.stored(&job);
            if let Err(errors) = outcome.unwrap_or_else(|| Err(Errors::of_own_fault())) {
                self.failed(&job.served, errors);
            }
        }
        self.library.set_activity(activity);
    }

    fn store_job(&mut self, job: &Job) -> Result<(), Errors> {
        let (served, format) = (&*job.served, &job.served.format);
        let ((mut chunk, encoded), id) = job.take().zip(self.handle_of(served.key)).ok_or_else(Errors::default)?;
        let owner = if ledger::counts_calls() { self.account_of(id) } else { Default::default() };
        self.library.set_activity(Activity { owner, moves_data: true, ..self.library.activity() });
        // A failed store may have freed a chunk's old place, which the index still names and this one could take.
        if let Some(errors) = self.open.serving.file_failures.get(&served.key.file).filter(|errors| errors.are_hdf5s())
        {
            return Err(errors.clone());
        }
        self.try_to_tell_extent(served, &job.extent)?;
        if let Some(file) = self.open.files.get_mut(&served.key.file) {
            file.has_early_chunks |= job.route != Route::ForFlush && !format.is_unfiltered();
            file.room_on_disk = file.room_on_disk.saturating_sub(format.chunk_bytes as u64);
        }
        if let Some(offset) = chunk.offset
            && let Some(fd) = self.protected_descriptor(served.key)
        {
            self.allow_overwriting(served.key, fd, offset..offset + format.chunk_bytes as u64, !format.allocates_early);
        }
        let stored = if format.is_unfiltered() { Some(&chunk.data[..]) } else { encoded.as_deref() };
        let outcome = stored.map(|stored| self.hdf5.store_chunk(id, &format.grid.corner(job.key), stored));
        // A chunk that keeps its place can be written again, so HDF5's cache holds it until a flush succeeds.
        let may_retry = format.is_unfiltered() && chunk.origin == Origin::Stored;
        outcome.filter(|outcome| outcome.is_ok() || !may_retry).unwrap_or_else(|| {
            self.hdf5.transfer_chunk(id, format.chunk_box(job.key, &job.extent), &mut chunk.data, true)
        })?;
        if let Some(meter) = chunk.data.meter() {
            meter.add(|total| {
                total.queued_chunks += 1;
                total.gathered_writes += chunk.writes;
                total.stalls += u64::from(job.has_stalled.load(Relaxed));
            });
        }
        Ok(())
    }

    /// Tells HDF5 of growth that was held back.
    #[inline]
    pub fn tell_extent(&mut self, served: &Served, extent: &[u64]) -> Option<()> {
        self.try_to_tell_extent(served, extent).map_err(|errors| self.failed(served, errors)).ok()
    }

    fn try_to_tell_extent(&mut self, served: &Served, extent: &[u64]) -> Result<(), Errors> {
        let is_news = |stored: &[u64]| extent.iter().zip(stored).any(|(side, stored)| side > stored);
        if self.record(served.key).is_some_and(|record| is_news(&record.stored_extent)) {
            if served.format.allocates_early {
                self.note_new_storage(served.key);
            }
            let outcome = self.hdf5.set_extent(self.handle_of(served.key).ok_or_else(Errors::default)?, extent);
            self.record(served.key).into_iter().for_each(|record| record.stored_extent = extent.into());
            let known = self.open.datasets.get_mut(&served.key).and_then(|dataset| dataset.extent.as_mut());
            known.into_iter().for_each(|known| known.copy_from_slice(extent));
            outcome?;
        }
        Ok(())
    }
}
