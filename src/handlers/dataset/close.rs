//! The handler before a call that may end an id of a dataset.

use super::drain::{self, Occasion};
use super::overwrites;
use crate::handlers::{Context, failures};
use crate::hdf5::{Errors, Id, ObjectKey};

/// Fails if some of the dataset's data has been lost. The id is closed all the same.
#[inline]
pub fn before(cx: &mut Context, id: Id) -> Result<(), Errors> {
    let mut outcome = Ok(());
    if cx.library.involvement.has_served()
        && let Some(key) = cx.key_of(id)
        && cx.tables.serving.datasets.contains(key)
    {
        outcome = before_close_of_served(cx, id, key);
    }
    overwrites::before_storing_contiguous(cx, id);
    outcome
}

fn before_close_of_served(cx: &mut Context, id: Id, key: ObjectKey) -> Result<(), Errors> {
    let is_last_id = cx.dataset(key).is_some_and(|dataset| dataset.id_count() == 1);
    let matters = is_last_id || cx.tables.serving.failures.any();
    if !matters || !cx.hdf5.is_last_reference(id) {
        return Ok(());
    }
    cx.library.threads.forget_dataset(id);
    if is_last_id {
        drain::served_dataset(cx, key, Occasion::Close);
    }
    failures::tell_of_dataset(cx, key)
}
