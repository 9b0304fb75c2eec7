//! Handlers for the calls that may close a file, or all of them.

use crate::chunks::guesses;
use crate::handlers::dataset::drain::{self, Occasion};
use crate::handlers::{Context, failures, ids, memory};
use crate::hdf5::{Errors, FileNumber, Id, IdKind};

/// Before a call that may end an id of a file. Fails if some of its data has been lost. The id is closed all the same.
pub fn before(cx: &mut Context, id: Id) -> Result<(), Errors> {
    if !cx.library.involvement.has_served() && !cx.tables.serving.failures.any() {
        return Ok(());
    }
    let Some(number) = cx.tables.objects.handle(id).map(|handle| handle.file()) else { return Ok(()) };
    if !cx.hdf5.is_last_reference(id) {
        return Ok(());
    }
    before_file_closes(cx, number);
    failures::tell_of_file(cx, number)
}

/// A strong close takes the file's datasets and named types with it.
fn before_file_closes(cx: &mut Context, number: FileNumber) {
    cx.library.known_ids.forget_types();
    // That ends the fast path's reads of the file, and this waits for one that another thread has begun.
    for record in cx.tables.serving.datasets.in_file(number) {
        drop(record.served().state.lock());
    }
    drain::file(cx, number, Occasion::Look);
}

/// After a call that has closed any id once. A file may have closed with its last object.
pub fn after_close_of_any(cx: &mut Context, id: Id) {
    if cx.tables.objects.handle(id).is_some() {
        if !cx.hdf5.is_open(id) {
            forget_closed(cx, id);
        } else if id.is(IdKind::File) {
            cx.tables.objects.note_lingering(id);
            cx.library.involvement.note_lingering_file(cx.library.passes());
        }
    }
    ids::forget_closed_files(cx);
    memory::trim_if_due(cx);
}

fn forget_closed(cx: &mut Context, id: Id) {
    let Some(number) = cx.tables.objects.handle(id).map(|handle| handle.file()) else { return };
    ids::forget(cx, id);
    ids::forget_closed_files(cx);
    // A strong close takes the file's objects with it.
    if id.is(IdKind::File)
        && let Some(file) = cx.tables.objects.file(number)
    {
        let gone: Vec<Id> = file.ids.of_objects().filter(|&object| !cx.hdf5.is_open(object)).collect();
        for object in gone {
            ids::forget(cx, object);
        }
    }
}

/// The ids of files that a call may close by dropping references. Nothing tells which files those are to, but they hold
/// the last of an id only once the program has closed it.
fn held_by_references(cx: &Context, datatype: Id) -> Vec<Id> {
    let lingering = cx.tables.objects.lingering();
    if lingering.len() == 0 || datatype.is(IdKind::Datatype) && !cx.hdf5.may_hold_references(datatype) {
        return Vec::new();
    }
    lingering.collect()
}

pub fn before_dropping_references(cx: &mut Context, datatype: Id) {
    for id in held_by_references(cx, datatype) {
        let Some(number) = cx.tables.objects.handle(id).map(|handle| handle.file()) else { continue };
        let is_served = cx.tables.serving.datasets.in_file(number).next().is_some();
        if is_served && may_close_strongly(cx, number) {
            before_file_closes(cx, number);
        }
    }
}

fn may_close_strongly(cx: &mut Context, number: FileNumber) -> bool {
    let known = cx.file(number).and_then(|file| file.closes_strongly());
    let answer = known.or_else(|| cx.hdf5.closes_strongly(cx.file_id(number)?.id()));
    if let Some(file) = cx.file(number) {
        file.set_closes_strongly(answer);
    }
    answer != Some(false)
}

/// A file that stays open under another id would otherwise be reached through ids that have closed.
pub fn after_dropping_references(cx: &mut Context, datatype: Id) {
    ids::forget_closed_files(cx);
    for id in held_by_references(cx, datatype) {
        if !cx.hdf5.is_open(id) {
            forget_closed(cx, id);
        }
    }
}

/// Before `H5close`, and before HDF5 shuts down at exit.
pub fn before_library_closes(cx: &mut Context) {
    cx.library.threads.close_fast_path();
    cx.tables.serving.datasets.stop();
    guesses::cancel(|_| true);
    drain::all(cx, Occasion::Flush);
    cx.library.plugins.end();
}

/// After `H5close`, ids and file numbers start again. Says whether all that was written has been stored.
pub fn after_library_closed(cx: &mut Context) -> bool {
    let library = cx.library;
    library.threads.forget_all();
    library.pooled_ids.forget_all();
    library.driver().closed();
    library.known_ids.forget_types();
    ids::forget_closed_files(cx);
    for number in cx.tables.objects.all_files() {
        ids::forget_file(cx, number);
    }
    cx.tables.serving.reopenings = Default::default();
    memory::trim_if_due_without_hdf5(cx);
    cx.tables.settings.forget();
    cx.tables.drivers.set_default_is_native(false);
    !std::mem::take(&mut cx.tables.serving).failures.any()
}
