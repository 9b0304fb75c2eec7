//! Handlers for the `H5Dset_extent` and `H5Dextend` that HDF5 makes.

use super::drain::{self, Occasion};
use super::overwrites;
use crate::api::Resize;
use crate::handlers::Context;
use crate::handlers::io::journal;
use crate::hdf5::ObjectKey;
use crate::state::open_dataset::Writes;
use crate::state::served::Record;

/// The dataset's record, if it is served and nothing but our handlers can have changed it.
#[inline]
fn known_record<'a>(cx: &'a mut Context, key: ObjectKey) -> Option<&'a mut Record> {
    let generation = cx.tables.serving.datasets.generation();
    cx.record(key).filter(|record| record.is_known_in(generation))
}

/// Growth leaves what we hold as it is. Anything else is HDF5's to do.
pub fn before(cx: &mut Context, resize: &Resize) {
    let Some(key) = cx.key_of(resize.dataset) else { return drain::dataset(cx, resize.dataset, Occasion::Change) };
    let new = cx.per_axis(resize.extent);
    let mut only_lengthens = false;
    if !resize.only_grows
        && let Some(record) = known_record(cx, key)
    {
        let mut state = record.served().state.lock();
        state.close_fast_path();
        only_lengthens = state.may_grow_to(&record.served().format, new);
    }
    if !only_lengthens {
        drain::dataset(cx, resize.dataset, Occasion::Change);
    }

    overwrites::note_new_storage(cx, key);
    let Some(dataset) = cx.dataset(key) else { return };
    dataset.history.note_resize();
    let old = dataset.storage.extent().unwrap_or_default();
    if !resize.only_grows && old.iter().zip(new).any(|(old, new)| new < old) {
        journal::note_deletion(cx.library);
    }
}

pub fn after_success(cx: &mut Context, resize: &Resize) {
    let Some(key) = cx.key_of(resize.dataset) else { return };
    let new = cx.per_axis(resize.extent);
    if let Some(dataset) = cx.dataset(key)
        && let Some(old) = dataset.storage.extent()
    {
        if matches!(&dataset.writes, Writes::Appends(appends) if !appends.only_lengthens(old, new)) {
            dataset.writes = Writes::Some;
        }
        dataset.storage.resize(new, resize.only_grows);
    }
    if let Some(record) = known_record(cx, key) {
        record.set_stored_extent(new);
        let format = &record.served().format;
        let mut state = record.served().state.lock();
        state.extent = new.into();
        if format.allocates_early {
            state.frontier = state.frontier.max(format.grid.last_key(new));
        }
    }
}

/// It may have been done in part.
pub fn after_failure(cx: &mut Context, resize: &Resize) {
    let Some(dataset) = cx.key_of(resize.dataset).and_then(|key| cx.dataset(key)) else { return };
    if matches!(dataset.writes, Writes::Appends(_)) {
        dataset.writes = Writes::Some;
    }
    dataset.storage.forget_extent();
}
