//! Gives a file's metadata cache the size that policy/metadata_cache.rs chooses, from what HDF5 has had to reload.

use std::os::fd::RawFd;
use std::time::Instant;

use crate::handlers::Context;
use crate::handlers::diagnostics::accounts;
use crate::hdf5::{CacheConfig, FileNumber, Id};
use crate::state::open_file::CacheControl;

/// Grows a file's cache if its reloads call for it. In a `round`, tries to shrink it.
pub fn adjust(cx: &mut Context, number: FileNumber, round: Option<Instant>) {
    if cx.file(number).is_some_and(|file| file.cache.ours().is_some())
        && let Some(file) = cx.file_id(number)
        && choose_size(cx, number, file.id(), round)
        && apply(cx, number, file.id())
    {
        // If this fails, the limit takes effect at the program's next call.
        cx.hdf5.touch_cache(file.id()).ok();
    }
}

/// One call can reload the same blocks for seconds. Growing changes only a few numbers in the cache, so it is safe in
/// the middle of a load.
#[cold]
pub fn grow_within_call(cx: &mut Context, fd: RawFd) {
    let Some(number) = cx.tables.objects.file_with_descriptor(fd) else { return };
    let Some(file) = cx.file(number).filter(|file| file.cache.ours().is_some()) else { return };
    // We would need an id of our own, and closing that could flush.
    if file.is_writable() && file.ids.first_of_file().is_none() {
        return;
    }
    if let Some(file) = cx.file_id(number)
        && choose_size(cx, number, file.id(), None)
    {
        apply(cx, number, file.id());
    }
}

/// Says whether the cache is to have another size.
fn choose_size(cx: &mut Context, number: FileNumber, id: Id, round: Option<Instant>) -> bool {
    let now = round.unwrap_or_else(Instant::now);
    let Some(limit) = cx.hdf5.cache_limit(id) else { return false };
    let Some(file) = cx.tables.objects.file_mut(number) else { return false };
    let datasets = file.ids.open_datasets();
    let fd = file.descriptor();
    let Some(cache) = file.cache.ours_mut() else { return false };
    let mut disk = cx.library.disk.lock();
    let mut seen = fd.and_then(|fd| disk.get_with_loads(fd));

    // Within a call, HDF5 may have made room for a large entry, but for nothing beside it.
    let mut distance = if limit > cache.size() { Some(limit) } else { None };
    if let Some((descriptor, all)) = &mut seen {
        descriptor.follow_stocks_cache(cache);
        if distance.is_none() && descriptor.loads.reloads.is_due() {
            let is_written = descriptor.has_been_written();
            distance = Some(descriptor.loads.reloads.decide_growth(&all.history, now, limit, is_written));
        }
    }
    let has_grown = distance.is_some_and(|distance| cache.grow(limit, distance, datasets, now));
    let is_resized = has_grown || round.is_some() && cache.shrink(datasets, now);
    if is_resized && let Some((descriptor, all)) = seen {
        descriptor.loads.reloads.resized(&all.history, now);
    }
    is_resized
}

/// Gives a file's cache the size that we have chosen, and says whether HDF5 has taken it.
pub fn apply(cx: &mut Context, number: FileNumber, id: Id) -> bool {
    let Some(file) = cx.tables.objects.file(number) else { return false };
    let Some(cache) = file.cache.ours() else { return false };
    debug_assert!(cache.asked().evictions_enabled);
    if let Some(fd) = file.descriptor() {
        cx.library.disk.with(fd, |descriptor| {
            descriptor.stock_metadata.note_ours_is_smaller();
            descriptor.follow_stocks_cache(cache);
        });
    }
    let is_taken = cx.hdf5.set_cache_config(id, &cache.config()).is_ok();
    if is_taken {
        accounts::publish_notes(cx, number);
    }
    is_taken
}

/// Gives a cache back to HDF5's own control for good.
pub fn release(cx: &mut Context, number: FileNumber) {
    let Some(file) = cx.file(number) else { return };
    if let CacheControl::Ours(cache) = std::mem::take(&mut file.cache)
        && let Some(file) = cx.file_id(number)
    {
        // Otherwise it would start from our size. If HDF5 refuses, the cache keeps that, which costs only speed.
        cx.hdf5.set_cache_config(file.id(), &CacheConfig { set_initial_size: true, ..*cache.asked() }).ok();
    }
}
