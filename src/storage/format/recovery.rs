//! Finds out what a kill left of a commit, and completes one that was torn.
//!
//! The caller makes sure that no other process is writing the file.

use std::io::Result;

use super::device::Device;
use super::journal::{NoJournal, PAGE, Progress, StoredJournal};

/// What the end of a file shows.
pub enum Condition {
    #[allow(dead_code, reason = "only the command says why")]
    NoJournal(NoJournal),
    /// The kill came before the first change. The file is as of the flush before.
    NotBegun(StoredJournal),
    /// It came between the first change and the last. The file is no valid HDF5 without the rest.
    Torn(StoredJournal),
    /// All changes were made, and only the journal is left over.
    Applied(StoredJournal),
    /// The file has been changed by something else since, so its journal must not be used.
    Mismatched,
}

impl Condition {
    /// A journal matches only if the file shows some of its entries from the first on, at most one of them in part,
    /// and the old bytes of all others.
    pub fn of(file: &impl Device) -> Result<Self> {
        let journal = match StoredJournal::read(file)? {
            Ok(journal) => journal,
            Err(why) => return Ok(Self::NoJournal(why)),
        };
        let mut page = [0; PAGE as usize];
        let mut has_begun = false;
        let mut has_stopped = false;
        let mut matches = true;
        journal.for_each_entry(file, |entry| {
            let found = &mut page[..entry.bytes.len()];
            file.read(entry.offset, found)?;
            match entry.progress(found) {
                Progress::NotBegun => has_stopped = true,
                Progress::Applied if !has_stopped => has_begun = true,
                Progress::Begun if !has_stopped => {
                    has_begun = true;
                    has_stopped = true;
                }
                _ => matches = false,
            }
            Ok(())
        })?;
        if !matches {
            return Ok(Self::Mismatched);
        }
        Ok(match (has_begun, has_stopped) {
            (false, _) => Self::NotBegun(journal),
            (true, true) => Self::Torn(journal),
            (true, false) => Self::Applied(journal),
        })
    }

    /// Completes a torn commit, and cuts off a journal that matches. A kill in here leaves the file no worse, since
    /// the entries are applied in their order.
    pub fn mend(&self, file: &impl Device) -> Result<()> {
        match self {
            Self::NoJournal(_) | Self::Mismatched => Ok(()),
            Self::NotBegun(journal) => file.set_length(journal.start),
            Self::Applied(journal) => file.set_length(journal.new_length),
            Self::Torn(journal) => {
                journal.for_each_entry(file, |entry| file.write(entry.offset, entry.bytes))?;
                file.set_length(journal.new_length)
            }
        }
    }
}
