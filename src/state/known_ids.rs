//! Datatypes and transfer lists that have been checked once, and need no check until the program changes them.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

use rustc_hash::FxHashSet;

use super::passes::Passes;
use crate::hdf5::Id;

/// The part that the fast path reads.
#[derive(Default)]
pub struct KnownIds {
    type_changes: AtomicU64,
    /// The id of a transfer list that is open and changes nothing, or 0. The C++ API passes one to every call.
    plain_list: AtomicI64,
}

impl KnownIds {
    /// A datatype as it is now. What a dataset has found out about it holds for as long as this stays the same.
    #[inline]
    pub fn version_of(&self, datatype: Id) -> (Id, u64) {
        (datatype, self.type_changes.load(Relaxed))
    }

    pub fn forget_types(&self) {
        self.type_changes.fetch_add(1, Relaxed);
    }

    #[inline]
    pub fn is_plain_list(&self, list: Id) -> bool {
        list == Id::DEFAULT || list.0 == self.plain_list.load(Relaxed)
    }

    #[inline]
    pub fn knows_a_list(&self) -> bool {
        self.plain_list.load(Relaxed) != 0
    }

    #[inline]
    pub fn forget_list(&self) {
        self.plain_list.store(0, Relaxed);
    }

    /// Before a call that may close this id.
    #[inline]
    pub fn before_close(&self, id: Id) {
        if id.0 == self.plain_list.load(Relaxed) {
            self.forget_list();
        }
    }
}

/// The part that handlers keep.
#[derive(Default)]
pub struct IdChecks {
    /// Those that some dataset has compared with its own.
    checked_types: FxHashSet<Id>,
    lists_may_differ: bool,
    last_list: Option<Id>,
}

impl IdChecks {
    pub fn note_checked_type(&mut self, datatype: Id) {
        self.checked_types.insert(datatype);
    }

    /// Before a call that may change or close a type.
    pub fn before_type_changes(&mut self, datatype: Id, known: &KnownIds) {
        if self.checked_types.remove(&datatype) {
            known.forget_types();
        }
    }

    /// Whether the program has made a transfer list that we could not honour.
    pub fn lists_may_differ(&self) -> bool {
        self.lists_may_differ
    }

    pub fn note_altered_list(&mut self) {
        self.lists_may_differ = true;
    }

    /// For the list of a transfer that we have served. It becomes known once it is used twice in a row, since many
    /// programs make one for each call.
    pub fn note_plain_list(&mut self, list: Id, known: &KnownIds, passes: &Passes) {
        let is_kept = list != Id::DEFAULT && self.last_list.replace(list) == Some(list);
        if is_kept && !self.lists_may_differ && known.plain_list.swap(list.0, Relaxed) == 0 {
            passes.take_back_soon();
        }
    }
}
