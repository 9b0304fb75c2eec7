//! Handlers for opening and creating files.

use super::eligibility;
use crate::api::OpenFile;
use crate::handlers::io::journal;
use crate::handlers::{Context, ids, memory};
use crate::hdf5::{self, Id};
use crate::settings::Limit;
use crate::state::disk::Expected;
use crate::state::objects::Naming;
use crate::state::{Library, PassThrough};
use crate::stats;

pub fn before(cx: &mut Context, open: &OpenFile) {
    // HDF5 writes before the call returns, so the journal cannot wait for the examination.
    let may_write = open.creates || hdf5::opens_for_writing(open.flags);
    if may_write && cx.tables.settings.say(|policy| policy.journal) {
        let is_plain = !hdf5::opens_for_swmr(open.flags) && cx.hdf5.uses_default_driver(open.access);
        let mut disk = cx.library.disk.lock();
        if is_plain {
            disk.expect(Expected::OpenWithJournal);
        } else {
            disk.expect(Expected::Nothing);
            disk.note_other_driver();
        }
    }
    if cx.tables.settings.thins_file_tables() && cx.tables.open_files.is_growing(cx.tables.objects.file_count()) {
        // SAFETY: opening a file runs no filter.
        unsafe { memory::watch_for_table(cx) };
    }
}

/// `opening` is `None` for a further id of a file that is open.
pub fn after(cx: &mut Context, id: Id, opening: Option<&OpenFile>) {
    if cx.tables.objects.handle(id).is_some() {
        return;
    }
    if let Some(opening) = opening {
        check_connector(cx, id, opening.access);
    }
    let Some(key) = ids::register(cx, id, Naming::Known) else { return };
    let Some(policy) = cx.tables.settings.policy() else { return };
    // Most files that are only read close before examining them matters.
    let can_wait = opening.is_none_or(|opening| !opening.creates && opening.flags == 0)
        && !stats::counts_calls()
        && !matches!(policy.metadata_cache, Limit::Bytes(_))
        && !cx.library.is_parallel()
        && cx.library.driver().is_hooked();
    if can_wait {
        return;
    }
    eligibility::examine(cx, key.file, opening);
    if !cx.library.driver().is_hooked() {
        end_newest_journal(cx.library);
    }
}

fn check_connector(cx: &mut Context, file: Id, access: Id) {
    if access == Id::DEFAULT && cx.tables.drivers.default_is_native() {
        return;
    }
    if !cx.hdf5.is_native(file) {
        end_newest_journal(cx.library);
        cx.library.disk.lock().note_other_driver();
        eligibility::pass_all_through(cx, PassThrough::VolConnector);
    } else if access == Id::DEFAULT {
        cx.tables.drivers.set_default_is_native(true);
    }
}

/// For a file that has just been opened, but whose flushes we would not see.
fn end_newest_journal(library: &Library) {
    let mut disk = library.disk.lock();
    if disk.expected() == Expected::OpenWithJournal
        && let Some(fd) = disk.newest()
    {
        journal::end(library, &mut disk, fd);
    }
}
