//! After a fault of our own, hands HDF5 all that we hold and from then on only counts.

use std::sync::atomic::Ordering::Relaxed;

use super::library::Activity;
use super::settling::Occasion;
use super::storing::Haste;
use super::turn::Standing;
use super::{Library, Work};
use crate::chunks::{Served, cache};
use crate::hdf5::{Errors, Id, ObjectKey};
use crate::ledger::{self, Finding};
use crate::system::faults;
use crate::system::process::{contain, warn};

const REASON: &str = "h5tame has had a fault, or run out of memory";

impl Library {
    /// Why files are only counted even after all have been closed.
    pub(super) fn lasting_reason(&self) -> Option<&'static str> {
        self.is_handed_back.load(Relaxed).then_some(REASON)
    }

    #[inline]
    fn must_recover(&self) -> bool {
        faults::any() && !self.is_handed_back.load(Relaxed)
    }

    /// Runs a handler that has to settle what we hold. If a fault cuts it short, it runs again with nothing held.
    #[inline]
    pub(super) fn work_and_recover<T>(
        &self,
        standing: Standing,
        enclosing: Activity,
        subject: Id,
        mut handler: impl FnMut(&mut Work) -> Option<T>,
    ) -> Option<T> {
        loop {
            let is_last_try = self.must_recover();
            if is_last_try {
                self.recover(standing, enclosing);
            }
            let result = self.work(standing, enclosing, subject, &mut handler);
            if result.is_some() || is_last_try || !self.must_recover() {
                return result;
            }
        }
    }

    #[cold]
    fn recover(&self, standing: Standing, enclosing: Activity) {
        self.lanes.is_forbidden.store(true, Relaxed);
        self.recall_passes();
        self.work(standing, enclosing, Id(-1), |work| {
            self.lanes.shut();
            self.is_handed_back.store(true, Relaxed);
            if contain(|| work.hand_back()).is_none() && self.holds_writes.load(Relaxed) {
                warn("could not store the latest writes: h5tame has had a fault");
            }
            work.open.passive = Some(REASON);
            Some(())
        });
    }
}

impl Work<'_> {
    fn hand_back(&mut self) {
        contain(cache::empty);
        contain(|| self.library.lanes.empty(self.hdf5));
        let records = self.open.files.values().flat_map(|file| file.records.values());
        let writable: Vec<_> = records.map(|record| record.served.clone()).filter(|s| s.format.is_writable).collect();
        for served in writable {
            if contain(|| self.salvage(&served)).is_none() || served.is_doubtful.load(Relaxed) {
                served.state.lock().pending = Default::default();
                self.failed(&served, Errors::of_own_fault());
            }
        }
        self.store(Haste::Everything);
        self.become_passive(REASON);
        let (code, cause, advice) = match faults::first_panic() {
            Some(panic) => ("internal_fault", panic, "This is a bug in h5tame. Please report it with this message."),
            None => ("out_of_memory", "found no memory for its records", "Raise the limit on the process's memory."),
        };
        let message = format!("h5tame {cause}. From then on it only counted.");
        let library = self.library.book.library;
        ledger::report(Finding { code, message, advice: advice.into(), library, ..Finding::default() });
    }

    /// A dataset may have left the list of those that have pending writes without having been settled.
    fn salvage(&mut self, served: &Served) {
        let ObjectKey { file, address } = served.key;
        self.open.serving.active.entry(file).or_default().insert(address);
        self.settle_record(served.key, Occasion::Look);
    }
}
