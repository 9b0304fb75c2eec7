//! Handlers that follow ids from open to close, and give each its account.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::Work;
use super::open::{Handle, Naming};
use crate::chunks::{budget, cache, codec};
use crate::hdf5::{FileNumber, Id, IdKind, ObjectKey};
use crate::ledger::{self, AccountId};
use crate::limits::pace::Share;

/// HDF5 finds the path of a dataset that was opened by address by searching the file. Beyond this share of the
/// time, the log gives the address.
const SEARCH_TIME: Share = Share { one_in: 20, at_first: Duration::from_millis(200) };

/// A program that closes its last file this often keeps the codecs, whose memory takes half a millisecond to set up.
const REOPENS_WITHIN: Duration = Duration::from_millis(20);

impl Work<'_> {
    /// Takes note of an id that the program has just got, and says which object it is.
    pub fn register(&mut self, id: Id, naming: Naming) -> Option<ObjectKey> {
        let key = match self.open.passive {
            None => self.hdf5.identify_new(id),
            Some(_) => self.hdf5.identify(id),
        }?;
        if self.open.handles.contains_key(&id) {
            return Some(key);
        }
        if id.is(IdKind::Dataset) {
            self.drop_record_if_outdated(key);
        }
        let file = self.open.files.entry(key.file).or_default();
        if id.is(IdKind::File) {
            file.file_ids.push(id);
            file.ids_seen += 1;
        } else {
            file.object_ids.insert(id);
        }
        let dataset = id.is(IdKind::Dataset).then_some(key.address);
        if dataset.is_some() {
            let dataset = self.open.datasets.entry(key).or_default();
            file.datasets += usize::from(dataset.ids.is_empty());
            dataset.ids.insert(id);
        }
        self.open.handles.insert(id, Handle { file: key.file, dataset, naming, account: AccountId::LIBRARY });
        Some(key)
    }

    /// The account for calls on an id. A dataset that was opened before we looked is registered now.
    #[inline]
    pub fn account_of(&mut self, id: Id) -> AccountId {
        match self.open.handles.get(&id) {
            Some(handle) if handle.account != AccountId::LIBRARY => handle.account,
            // HDF5 may have opened it for a callback, and would then close it unseen.
            None if !id.is(IdKind::Dataset) || !self.is_outermost => AccountId::LIBRARY,
            _ => self.open_account(id).unwrap_or_default(),
        }
    }

    #[cold]
    fn open_account(&mut self, id: Id) -> Option<AccountId> {
        if !self.open.handles.contains_key(&id) {
            self.hdf5.identify(id)?;
            self.register(id, Naming::Unknown)?;
        }
        let &Handle { file, dataset, naming, .. } = self.open.handles.get(&id)?;
        let file_account = self.file_account(file, id)?;
        let account = match dataset {
            None => self.library.book.accounts().reopen(file_account),
            Some(address) => {
                let path = self.path_of(id, file, naming).unwrap_or_else(|| format!("(dataset at {address})").into());
                self.library.book.accounts().open_dataset(file_account, &path)
            }
        };
        self.open.handles.get_mut(&id)?.account = account;
        Some(account)
    }

    /// `id` is of anything in the file.
    fn file_account(&mut self, number: FileNumber, id: Id) -> Option<AccountId> {
        let are_thinned = self.open.thins_file_tables();
        let unused = self.open.files.len().saturating_sub(self.open.datasets.len());
        let file = self.open.files.get_mut(&number)?;
        if file.account.is_none() {
            let name = self.hdf5.file_name(id)?;
            let mut accounts = self.library.book.accounts();
            let account = accounts.open_file(&name);
            accounts.note(account, file.notes);
            accounts.files_are_open(unused as u64, are_thinned);
            file.account = Some(account);
        }
        file.account
    }

    fn path_of(&mut self, id: Id, file: FileNumber, naming: Naming) -> Option<Vec<u8>> {
        let has_default_driver = || self.open.files.get(&file).is_some_and(|file| file.descriptor.is_some());
        match naming {
            Naming::Known => self.hdf5.path(id),
            // Under MPI, a search by some ranks alone could wait for the others for ever.
            Naming::Unknown if !self.library.api.is_parallel || has_default_driver() => {
                let began = self.open.search_time.begin(SEARCH_TIME)?;
                let path = self.hdf5.path(id);
                self.open.search_time.end(SEARCH_TIME, began);
                path
            }
            _ => None,
        }
    }

    /// An anonymous dataset has been linked: what it has cost so far goes to its name.
    pub fn after_naming(&mut self, id: Id) -> Option<()> {
        let handle = self.open.handles.get_mut(&id).filter(|handle| handle.naming == Naming::Anonymous)?;
        handle.naming = Naming::Unknown;
        let unnamed = Some(handle.account).filter(|&account| account != AccountId::LIBRARY)?;
        let named = self.open_account(id)?;
        let mut accounts = self.library.book.accounts();
        accounts.assign(unnamed, named);
        accounts.close(unnamed);
        Some(())
    }

    pub fn before_close(&mut self, id: Id) {
        self.settle_before_close(id);
        self.before_storing_contiguous(id);
    }

    pub fn after_close(&mut self, id: Id) {
        if self.open.handles.contains_key(&id) {
            if !self.hdf5.is_open(id) {
                self.forget_closed(id);
            } else if id.is(IdKind::File) {
                self.open.lingering.insert(id);
                if !self.library.has_lingering_files.swap(true, Relaxed) {
                    self.library.recall_passes();
                }
            }
        }
        self.forget_closed_files();
        self.trim_if_due(true);
    }

    fn forget_closed(&mut self, id: Id) {
        let Some(&Handle { file, .. }) = self.open.handles.get(&id) else { return };
        self.forget(id);
        self.forget_closed_files();
        // A strong close takes the file's objects with it.
        if let Some(file) = self.open.files.get(&file).filter(|_| id.is(IdKind::File)) {
            let gone: Vec<Id> = file.object_ids.iter().copied().filter(|&id| !self.hdf5.is_open(id)).collect();
            gone.into_iter().for_each(|id| _ = self.forget(id));
        }
    }

    /// The ids of files that this call may close by dropping references. Nothing tells which files those are to, but
    /// they hold the last of an id only once the program has closed it.
    fn held_by_references(&self) -> Vec<Id> {
        let is_reclaim = self.subject.is(IdKind::Datatype);
        if self.open.lingering.is_empty() || is_reclaim && !self.hdf5.may_hold_references(self.subject) {
            return Vec::new();
        }
        self.open.lingering.iter().copied().collect()
    }

    pub fn before_drop_references(&mut self) {
        for id in self.held_by_references() {
            let Some(&Handle { file: number, .. }) = self.open.handles.get(&id) else { continue };
            let is_served = self.open.files.get(&number).is_some_and(|file| !file.records.is_empty());
            if is_served && self.closes_strongly(number) != Some(false) {
                self.settle_before_file_closes(number);
            }
        }
    }

    fn closes_strongly(&mut self, number: FileNumber) -> Option<bool> {
        let known = self.open.files.get(&number)?.closes_strongly;
        let strongly = known.or_else(|| self.with_file_id(number, |work, id| work.hdf5.closes_strongly(id)));
        self.open.files.get_mut(&number)?.closes_strongly = strongly;
        strongly
    }

    /// A file that stays open under another id would otherwise be reached through ids that have closed.
    pub fn after_drop_references(&mut self) {
        self.forget_closed_files();
        for id in self.held_by_references() {
            if !self.hdf5.is_open(id) {
                self.forget_closed(id);
            }
        }
    }

    pub fn forget(&mut self, id: Id) -> Option<()> {
        let handle = self.open.handles.remove(&id)?;
        self.open.lingering.remove(&id);
        if handle.account != AccountId::LIBRARY {
            self.library.book.accounts().close(handle.account);
        }
        let file = self.open.files.get_mut(&handle.file)?;
        if id.is(IdKind::File) {
            file.file_ids.retain(|&other| other != id);
        } else {
            file.object_ids.remove(&id);
        }
        if let Some(key) = handle.key() {
            let dataset = self.open.datasets.get_mut(&key)?;
            dataset.ids.remove(&id);
            if file.records.contains_key(&key.address) {
                self.library.lanes.forget_dataset(id);
            }
            if dataset.ids.is_empty() {
                file.datasets -= 1;
                file.closed(key.address, &self.open.datasets.remove(&key)?);
                self.remember(key);
            }
        }
        self.forget_if_out_of_sight(handle.file);
        Some(())
    }

    /// Without a descriptor, we would not learn when a file that we have no id in closes.
    pub fn forget_if_out_of_sight(&mut self, number: FileNumber) {
        if self.open.files.get(&number).is_some_and(|file| file.handles() == 0 && file.descriptor.is_none()) {
            self.forget_file(number);
        }
    }

    pub fn forget_closed_files(&mut self) {
        if !self.library.disk.has_news() {
            return;
        }
        for fd in self.library.disk.take_closed() {
            if let Some(number) = self.open.by_descriptor.remove(&fd) {
                self.forget_file(number);
            }
        }
    }

    fn forget_file(&mut self, number: FileNumber) {
        let Some(file) = self.open.files.remove(&number) else { return };
        self.open.serving.active.remove(&number);
        file.records.values().for_each(|record| self.open.serving.file_closed(record));
        for id in file.file_ids.iter().chain(&file.object_ids) {
            self.library.lanes.forget_dataset(*id);
            self.open.handles.get(id).and_then(Handle::key).map(|key| self.open.datasets.remove(&key));
            self.forget(*id);
        }
        if let Some(account) = file.account {
            self.library.book.accounts().close(account);
        }
        if self.open.files.is_empty() {
            self.open.passive = self.library.lasting_reason().or(self.open.callbacks.lasting_reason);
            (self.open.has_inherited_files, self.open.has_written_virtual) = (false, false);
            let (now, before) = (Instant::now(), self.open.serving.all_closed_at);
            if before.is_none_or(|before| now - before > REOPENS_WITHIN) {
                budget::gave_back(codec::drop_spare());
            }
            self.open.serving.all_closed_at = Some(now);
        }
        drop(file);
        cache::return_leases();
    }

    /// After `H5close`, ids and file numbers start again. Says whether all that was written has been stored.
    pub fn after_close_library(&mut self) -> bool {
        self.library.lanes.forget_all();
        self.library.driver().closed();
        self.library.type_changes.fetch_add(1, Relaxed);
        self.forget_closed_files();
        self.open.file_numbers().into_iter().for_each(|number| self.forget_file(number));
        self.trim_if_due(false);
        (self.open.policy, self.open.revision, self.open.default_is_native) = (None, None, false);
        std::mem::take(&mut self.open.serving).file_failures.is_empty()
    }

    /// Gives what an open call has cost to what it opened.
    pub fn settle_open(&mut self, unassigned: AccountId, opened: Id) {
        if ledger::counts_calls() {
            let owner = self.account_of(opened);
            self.library.book.accounts().assign(unassigned, owner);
        }
    }
}
