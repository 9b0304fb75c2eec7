//! Data that could not be stored: a line on stderr says so, and the next calls on its dataset and its file fail.

use std::io;
use std::os::fd::RawFd;
use std::sync::atomic::Ordering::Relaxed;

use super::Context;
use crate::api::{Function, Kind};
use crate::chunks::ServedDataset;
use crate::hdf5::{Errors, FileNumber, Id, IdKind, ObjectKey};
use crate::state::Library;
use crate::stats::text;
use crate::sys::exit_status;
use crate::sys::process::warn;

/// A chunk is lost, as it is when HDF5 cannot evict one. Trying again is no remedy if it needs a new place: HDF5 would
/// take the place that it has just given the chunk for one that is in the index.
#[cold]
pub fn note_lost_data(cx: &mut Context, served: &ServedDataset, errors: Errors) {
    let key = served.key;
    let errors = errors.of_earlier_write();
    served.has_failed.store(true, Relaxed);
    if cx.tables.serving.failures.of_file(key.file).is_none() {
        let id = cx.tables.objects.id_of(key);
        let file = text(&id.and_then(|id| cx.hdf5.file_name(id)).unwrap_or_default());
        let path = text(&id.and_then(|id| cx.hdf5.path(id)).unwrap_or_default());
        warn(&format!("could not store data written to {path:?} in {file:?}: {}", errors.cause()));
    }
    cx.tables.serving.failures.add(key.file, [key], &errors);
}

/// At the end of every handler, for a write that has failed in one of its calls to HDF5.
#[inline]
pub fn note_failed_write(cx: &mut Context) {
    if let Some((fd, error)) = cx.library.failed_write.take() {
        note_lost_chunk_of_any_dataset(cx, fd, &error);
    }
}

#[cold]
fn note_lost_chunk_of_any_dataset(cx: &mut Context, fd: RawFd, error: &io::Error) {
    let number = cx.tables.objects.file_with_descriptor(fd);
    if number.is_some_and(|number| cx.tables.serving.failures.of_file(number).is_some()) {
        return;
    }
    let name = number.and_then(|number| cx.hdf5.file_name(cx.file_id(number)?.id()));
    warn(&format!("could not store data written to {:?}: {error}", text(&name.unwrap_or_default())));
    if let Some(number) = number {
        let errors = Errors::default().of_earlier_write();
        cx.tables.serving.failures.add(number, cx.tables.objects.datasets_in(number), &errors);
    }
}

/// Fails, once, for a loss that no call on this dataset has told of.
#[inline]
pub fn tell_of_dataset(cx: &mut Context, key: ObjectKey) -> Result<(), Errors> {
    note_failed_write(cx);
    cx.tables.serving.failures.take_of_dataset(key).map_or(Ok(()), Err)
}

/// The same for a flush or the close of a file.
pub fn tell_of_file(cx: &mut Context, number: FileNumber) -> Result<(), Errors> {
    note_failed_write(cx);
    cx.tables.serving.failures.take_of_file(number).map_or(Ok(()), Err)
}

/// As a call ends. Fails if the disk has refused something, and this is a call that would fail for that in stock.
/// Otherwise a later one does.
#[cold]
pub fn tell_of_refusals(library: &Library, function: &Function) -> Result<(), Errors> {
    if !function.stores_data() {
        return Ok(());
    }
    let refusals = library.disk.lock().events.take_refusals();
    for _ in refusals.iter().filter(|refusal| refusal.is_final) {
        exit_status::note_told();
    }
    refusals.first().map_or(Ok(()), |refusal| Err(Errors::of_disk(&text(&refusal.name), &refusal.error)))
}

/// For a call that no handler could see, since our own code is under way beneath it. Says whether it must fail.
#[cold]
pub fn leaves_writes_behind(library: &Library, function: &Function, subject: Id) -> bool {
    let promises_data = match function.kind {
        Kind::Flush { .. } | Kind::Refresh | Kind::CloseLibrary => true,
        // A conversion may open and close objects.
        Kind::Close => {
            (subject.is(IdKind::File) || subject.is(IdKind::Dataset)) && !library.current_call.get().moves_data
        }
        _ => false,
    };
    if !promises_data || !library.involvement.may_hold_writes() || library.standing.is_abandoned() {
        return false;
    }
    warn("could not store the latest writes: a flush or close came in the middle of another call");
    true
}
