//! What happens before and after each of the program's calls to HDF5, and when HDF5 calls the C library.
//!
//! This file hands each call to its handlers; passage.rs is what all calls share.

mod arguments;
mod callbacks;
pub mod checkpoints;
mod commits;
mod creators;
mod datasets;
mod disk;
mod driver;
mod failures;
mod files;
mod forks;
mod freshness;
mod gathering;
mod handles;
mod in_place;
mod lanes;
mod leaks;
mod leftovers;
mod library;
mod links;
mod masks;
mod memory;
mod metadata;
mod moments;
mod open;
mod overwrites;
mod passage;
mod pool;
mod properties;
mod quick;
mod recent_chunks;
mod recovery;
mod refusals;
mod requests;
mod serving;
mod settling;
mod sight;
mod splitting;
mod storing;
mod system_calls;
mod table;
mod transfers;
mod turn;
mod virtual_sources;
mod watching;

pub use arguments::{Arguments, WORDS};
pub use library::Library;
pub use passage::{Passage, Stopwatch};
pub use table::{Call, Direction, Quick};
pub use turn::Passes;

use self::files::Opening;
use self::open::{Naming, Open};
use self::table::{Effect, Handler};
use self::transfers::Transfer;
use crate::hdf5::{Id, IdKind, Session};
use crate::ledger::{self, AccountId, LeakMoment};
use crate::settings;

/// The state that a handler works on.
struct Work<'a> {
    library: &'a Library,
    open: &'a mut Open,
    hdf5: &'a Session<'a>,
    /// The call's first argument.
    subject: Id,
    is_outermost: bool,
    /// Whether HDF5 is in the middle of nothing but, at most, an iteration.
    is_calm: bool,
    /// Whether the call is to fail for a reason of ours.
    must_fail: bool,
}

impl Work<'_> {
    /// What any call on a file or an object needs. All of them clear the error stack, and start HDF5 if need be.
    #[inline]
    fn prepare(&mut self, call: &Call, arguments: &Arguments) {
        if self.open.is_inherited && call.effect != Effect::None {
            self.inherit();
        }
        if self.open.has_inherited_files {
            self.take_over_inherited_files(call, arguments);
        }
        if call.effect != Effect::None && self.is_calm {
            if self.open.revision != Some(settings::revision()) {
                self.adopt_settings();
            }
            self.tend();
        }
    }

    /// Gives the call's result if it has been made here.
    #[inline]
    fn before(&mut self, call: &Call, arguments: &mut Arguments) -> Option<i64> {
        let mut makes_table = false;
        if call.closes_library() {
            self.before_close_library();
            self.count_leaks(LeakMoment::Close);
        }
        if call.changes_files() && call.handler != Handler::Transfer(Direction::Write) {
            self.end_overwriting();
        }
        self.settle_for(call, arguments);
        match call.handler {
            Handler::Transfer(direction) => {
                let answer = self.before_transfer(arguments, direction);
                match (answer, direction) {
                    (None, Direction::Write) => {
                        let outcome = self.before_passed_write(arguments);
                        self.keep_refused_data();
                        outcome
                    }
                    (None, Direction::Read) => self.before_passed_read(arguments),
                    (Some(_), _) => None,
                };
                return answer;
            }
            Handler::TransferChunk { direction: Direction::Write, .. } => {
                self.make_way_for_mask(arguments);
                self.before_direct_write(arguments);
            }
            Handler::TransferMany(_) => self.open.has_transferred_many = true,
            Handler::ChangeType => self.before_type_changes(self.subject),
            Handler::Close if self.subject.is(IdKind::Datatype) => self.before_type_changes(self.subject),
            Handler::AlterTransfers => self.open.serving.transfers_may_differ = true,
            Handler::SetUnknownProperty => {
                self.become_passive_for_good("the program sets a property that h5tame does not know")
            }
            Handler::OpenFile { access: Some(at), creates } => {
                self.before_open_file(arguments.word(1) as u32, arguments.id(at), creates);
                makes_table = self.open.thins_file_tables() && self.open.file_crowd.is_growing(self.open.files.len());
            }
            Handler::OpenObject { .. } => makes_table = self.crowd_is_growing(),
            Handler::CreateDataset { element, creation, access } => {
                if let Some(id) = self.before_create(arguments, [element, creation], access) {
                    return Some(id.0);
                }
                let creation = arguments.id(creation);
                makes_table = self.crowd_is_growing()
                    && creation != Id::DEFAULT
                    && self.hdf5.allocates_early(creation) == Some(false);
            }
            Handler::Resize { only_grows } => {
                self.before_served_resize(arguments, only_grows);
                self.before_resize(arguments, only_grows);
            }
            Handler::Flush { whole_file } => {
                self.before_flush();
                if !whole_file {
                    self.flush_mistagged_entries();
                    self.before_storing_contiguous(self.subject);
                }
            }
            Handler::Delete => self.note_deletion(),
            Handler::Refresh => _ = self.before_refresh(),
            Handler::TellAddresses => self.expose_data(false),
            Handler::TellDescriptor => self.end_journal_of_subject(),
            Handler::ExtendFile => self.keep_leftovers_of_subject(),
            Handler::OpenWithDriver => self.library.disk.descriptors().has_other_driver = true,
            Handler::Close if call.may_close(self.subject) => self.before_close(self.subject),
            Handler::DropReferences => self.before_drop_references(),
            Handler::RegisterLinks => self.before_register_links(),
            Handler::StartSwmr => {
                self.pass_through(self.subject_file()?, "SWMR");
                self.end_journal_of_subject();
                self.library.disk.descriptors().has_other_driver = true;
            }
            // A mounted file's id leads to its parent's root, and flushes cross the mount.
            Handler::Mount => self.become_passive("files are mounted on one another"),
            Handler::SetFreeListLimits => self.before_set_free_list_limits(arguments),
            _ => {}
        }
        if makes_table && self.is_outermost && self.open.passive.is_none() {
            self.library.memory.watch_for_table();
        }
        None
    }

    /// Gives the call's result if it is to be another. After a failure, any call of ours would clear the error stack.
    #[inline]
    fn after(&mut self, call: &Call, arguments: &mut Arguments, owner: AccountId, result: i64) -> Option<i64> {
        let gives_id = call.opens() || matches!(call.handler, Handler::GetDatasetAccess);
        // An address may be any number but -1.
        let succeeded = if call.handler == Handler::TellAddress {
            result as i32 != -1
        } else if gives_id {
            result >= 0
        } else {
            result as i32 >= 0
        };
        if let Handler::Resize { only_grows } = call.handler {
            self.after_resize(arguments, only_grows, succeeded);
        }
        if matches!(call.handler, Handler::Close | Handler::DropReferences) && !self.subject.is(IdKind::Datatype) {
            self.end_overwriting();
        }
        if !succeeded {
            self.after_failure(call, arguments);
            return None;
        }
        let mut id = Id(result);
        if call.opens() {
            self.library.memory.thin_out_table();
            self.forget_closed_files();
            id = self.after_open(call.handler, arguments, id);
            if id.0 < 0 {
                return Some(id.0);
            }
            self.settle_open(owner, id);
        }
        match call.handler {
            Handler::Resize { .. } => _ = self.after_served_resize(arguments),
            Handler::Name => _ = self.after_naming(self.subject),
            Handler::Transfer(direction) => {
                if direction == Direction::Write {
                    self.drop_refused_data();
                }
                if let Some(Err(errors)) = self.wipe_leftovers(arguments) {
                    self.fail_with(errors);
                }
                let transfer = Transfer { dataset: self.subject, element: arguments.id(1), selection: arguments.id(3) };
                return self.after_transfers([transfer].into_iter(), direction);
            }
            Handler::TransferMany(direction) => {
                let [datasets, elements, selections] =
                    [1, 2, 4].map(|at| arguments.array(at, arguments.word(0) as usize));
                let each = datasets.iter().zip(elements).zip(selections);
                let transfers = each.map(|((&dataset, &element), &selection)| Transfer { dataset, element, selection });
                return self.after_transfers(transfers, direction);
            }
            Handler::TransferChunk { direction: Direction::Write, size } => {
                self.count(self.subject, Direction::Write, |_| size.map(|at| arguments.word(at)));
                self.stop_following(self.subject);
                self.renew_last_lookup(arguments);
            }
            Handler::TransferChunk { direction, size } => self.count(self.subject, direction, |work| match size {
                Some(at) => arguments.array(at, 1).first().copied().filter(|_| arguments.word(at - 1) != 0),
                None => work
                    .hdf5
                    .stored_chunk_bytes(work.subject, arguments.array(2, work.hdf5.extent(work.subject)?.len())),
            }),
            Handler::Flush { whole_file } => self.after_flush(whole_file),
            Handler::TellAddress => self.expose_data(true),
            Handler::Close if !self.subject.is(IdKind::Datatype) => self.after_close(self.subject),
            Handler::RegisterFilter => _ = self.after_register_filter(arguments),
            Handler::RegisterConversion => self.after_register_conversion(arguments),
            Handler::GetDatasetAccess => _ = self.after_get_dataset_access(id),
            Handler::DropReferences => self.after_drop_references(),
            Handler::GetCacheConfig => _ = self.after_get_cache_config(arguments),
            Handler::GetCacheSize => _ = self.after_get_cache_size(arguments),
            Handler::SetCacheConfig => _ = self.after_set_cache_config(arguments),
            Handler::CloseLibrary if !self.after_close_library() => return Some(-1),
            _ => {}
        }
        if let Some(link) = call.link {
            self.after_link(arguments, link);
        }
        Some(id.0)
    }

    fn after_open(&mut self, handler: Handler, arguments: &Arguments, id: Id) -> Id {
        match handler {
            Handler::OpenFile { access, creates } => {
                let only_reads = !creates && access.is_some() && arguments.word(1) as u32 == 0;
                self.after_open_file(id, access.map(|at| Opening { access: arguments.id(at), creates, only_reads }));
            }
            Handler::OpenObject { access, by_name } if id.is(IdKind::Dataset) => {
                let naming = if by_name { Naming::Known } else { Naming::Unknown };
                return self.after_open_dataset(id, naming, arguments, arguments.id_or_default(access));
            }
            Handler::OpenObject { .. } if id.is(IdKind::Group) && ledger::counts_calls() => {
                self.register(id, Naming::Known);
            }
            Handler::CreateDataset { element, creation, .. } => {
                // The name, if there is one, comes before the element type.
                let naming = if element == 1 { Naming::Anonymous } else { Naming::Known };
                self.after_create(id, naming, arguments.id(creation));
            }
            _ => {}
        }
        id
    }

    #[inline]
    fn after_transfers(
        &mut self,
        mut transfers: impl Iterator<Item = Transfer> + Clone,
        direction: Direction,
    ) -> Option<i64> {
        transfers.clone().for_each(|transfer| self.count_transfer(transfer, direction));
        let failure =
            transfers.find_map(|transfer| (direction == Direction::Write).then(|| self.after_write(transfer))?);
        failure.map(|transfers::StoreFailed| -1)
    }

    #[cold]
    fn after_failure(&mut self, call: &Call, arguments: &Arguments) {
        match call.handler {
            Handler::Transfer(Direction::Write) => {
                // It may have reached any part of the dataset.
                self.stop_following(self.subject);
                self.open.serving.end_of_file = None;
                self.evict_blank_chunks(arguments.id(requests::IN_FILE));
            }
            // HDF5 drops a dataset's id even if closing it fails.
            Handler::Close if self.subject.is(IdKind::Dataset) && call.may_close(self.subject) => {
                self.forget(self.subject);
            }
            _ => {}
        }
        self.forget_closed_files();
    }
}
