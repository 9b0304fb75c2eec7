//! Runs handlers at the moments that are no call to HDF5: `fork`, exit, unloading, and our own C functions.

use std::os::fd::RawFd;
use std::time::Duration;

use super::recovery::run_and_recover;
use super::run::Scene;
use crate::handlers::Context;
use crate::handlers::dataset::drain::{self, Occasion};
use crate::handlers::dataset::write_back::{self, Haste};
use crate::handlers::diagnostics::leaks;
use crate::handlers::file::{close, commits, fork, metadata_cache};
use crate::hdf5::Id;
use crate::settings::{self, Mode};
use crate::state::Library;
use crate::state::activity::Activity;
use crate::state::api_lock::Turn;
use crate::state::program::Inheritance;
use crate::stats::{AccountId, Counters, LeakMoment};
use crate::sys::exit_status;
use crate::sys::process::{contain, warn};

/// The thread that has the turn may be waiting for Python's lock, which the thread that forks or exits may have. A fork
/// is often only to start another program, whereas data is lost at exit.
const BRIEFLY: Duration = Duration::from_secs(1);
const EXIT_WAITS: Duration = Duration::from_secs(10);

/// Runs a handler, and leaves the program's error stack as it is. `None` if it could not run to its end.
fn between_calls<T>(library: &Library, turn: &Turn, handler: impl Fn(&mut Context) -> T) -> Option<T> {
    if turn.is_guest() {
        return None;
    }
    let scene = Scene::between_calls(library, turn);
    library.session(turn).keeping_errors(|_| run_and_recover(scene, |cx| Some(handler(cx))))
}

/// `None` if the turn could not be had in time, or `work` has panicked.
fn with_turn<T>(library: &Library, longest_wait: Duration, work: impl FnOnce(&Turn) -> T) -> Option<T> {
    let turn = library.api_lock.enter_within(longest_wait)?;
    let result = contain(|| work(&turn));
    library.api_lock.leave(turn);
    result
}

/// From the middle of one of HDF5's reads, where a file driver too may call the API.
#[cold]
pub fn grow_cache_within_call(library: &Library, turn: &Turn, fd: RawFd) {
    let enclosing = library.current_call.get();
    if enclosing.opens_flushes_or_closes {
        return;
    }
    Scene { enclosing, ..Scene::between_calls(library, turn) }.run(|cx| {
        if cx.hdf5.has_no_errors() {
            metadata_cache::grow_within_call(cx, fd);
        }
    });
}

/// After a write on the fast path that has filled the queue. No later call may come.
#[cold]
pub fn store_excess(library: &Library) {
    let frame = 0u8;
    let turn = library.api_lock.enter(&raw const frame as usize);
    between_calls(library, &turn, |cx| {
        if cx.may_use_whole_api() {
            write_back::store(cx, Haste::BeforeReturning);
        }
    });
    library.disk.lock().end_call();
    library.api_lock.leave(turn);
}

/// For `h5tame_flush`: hands HDF5 every write that we hold. False if any store has failed that the program has not been
/// told of.
pub fn drain_all(library: &Library) -> bool {
    if !library.involvement.may_hold_writes() {
        return library.try_tables().is_none_or(|tables| !tables.serving.failures.any());
    }
    let turn = library.api_lock.enter_between_calls();
    let drain = |cx: &mut Context| {
        drain::all(cx, Occasion::Look);
        !cx.tables.serving.failures.any()
    };
    let is_stored = contain(|| between_calls(library, &turn, drain)).flatten() == Some(true);
    let has_no_refusals = contain(|| {
        let mut disk = library.disk.lock();
        disk.end_call();
        !disk.events.has_refusals()
    });
    library.api_lock.leave(turn);
    is_stored && has_no_refusals == Some(true)
}

/// For `h5tame_trim`: empties HDF5's free lists, and trims the heap.
pub fn trim(library: &Library) {
    with_turn(library, BRIEFLY, |turn| {
        // Without a policy, HDF5 may not have started.
        if turn.is_outermost() && library.tables().is_some_and(|tables| tables.settings.policy().is_some()) {
            // The heap is worth trimming even if the lists stay.
            library.session(turn).collect_garbage().ok();
        }
    });
    library.stats.accounts().compact();
    library.heap.trim();
}

/// The counters of an open dataset, and when this library was last used, if this thread did that.
pub fn dataset_counters(library: &Library, dataset: Id) -> Option<(Counters, Option<u64>)> {
    let account = library.tables()?.objects.handle(dataset).filter(|handle| handle.dataset().is_some())?.account;
    let counters = if account == AccountId::LIBRARY { Counters::default() } else { library.stats.counters(account) };
    Some((counters, library.api_lock.was_last_mine().then(|| library.current_call.last_end())))
}

/// It waits for as long as a call lasts, but lets others go on if the thread that has the turn is stuck.
pub fn take_checkpoint(library: &Library) {
    let turn = library.api_lock.enter_between_calls();
    if turn.is_outermost() && !library.standing.is_exiting() && fork::has_writable_files(library) {
        contain(|| {
            between_calls(library, &turn, |cx| {
                fork::inherit_if_just_forked(cx);
                commits::checkpoint(cx);
            })
        });
        contain(|| library.disk.lock().end_call());
    }
    library.api_lock.leave(turn);
}

/// HDF5 is about to close everything, under its own lock but without ours. We can do nothing if a signal handler has
/// `interrupted` us.
pub fn before_shutdown(library: &Library, interrupted: bool) {
    // A thread-safe HDF5 2 has two exit handlers, and a call of ours between them would start it again.
    if library.standing.is_exiting() {
        return;
    }
    library.threads.close_fast_path();
    let may_take_checkpoints = !interrupted && settings::policy().checkpoint.is_some();
    if (library.involvement.has_ever_held_writes() || may_take_checkpoints) && !library.standing.is_abandoned() {
        let is_drained =
            !interrupted && with_turn(library, EXIT_WAITS, |turn| drain_at_exit(library, turn)) == Some(true);
        if !is_drained && library.involvement.may_hold_writes() {
            warn("could not store the latest writes: the program is exiting in the middle of a call to HDF5");
        }
    }
    if !interrupted {
        library.plugins.end();
        count_leaks_at_exit(library);
    }
    library.standing.begin_exit();
    library.api_lock.stop_waiting();
    library.current_call.set(Activity { opens_flushes_or_closes: true, ..Activity::default() });
}

/// Says whether it could.
fn drain_at_exit(library: &Library, turn: &Turn) -> bool {
    // While we have the turn, so that no checkpoint follows.
    library.standing.begin_exit();
    if library.tables().is_some_and(|tables| tables.objects.file_count() == 0) {
        return true;
    }
    let drain = |cx: &mut Context| {
        fork::inherit_if_just_forked(cx);
        close::before_library_closes(cx);
        // No call is left that could fail for them.
        if cx.tables.serving.failures.any() {
            exit_status::note_untold_loss();
        }
    };
    between_calls(library, turn, drain).is_some()
}

/// While HDF5 is still running.
fn count_leaks_at_exit(library: &Library) {
    if library.involvement.has_noted_ids() {
        with_turn(library, BRIEFLY, |turn| between_calls(library, turn, |cx| leaks::count(cx, LeakMoment::Exit)));
    }
}

/// The library's code is about to go.
pub fn before_unload(library: &Library) {
    // After `H5dont_atexit`, HDF5 is still running.
    library.plugins.end();
    count_leaks_at_exit(library);
    library.threads.forget_all();
    library.pooled_ids.forget_all();
    if let Some(mut tables) = library.try_tables() {
        *tables = Default::default();
    }
    *library.disk.lock() = Default::default();
}

/// Before `_exit` or `exec`. Stock would have put data that HDF5 has written in its place, where it can be read if it
/// overwrote other data. We hold such data, and only a flush lets it be committed. But that must not commit a deletion,
/// after which stock still has what was flushed.
pub fn before_abrupt_end(library: &Library) {
    let holders = library
        .disk
        .lock()
        .those_where(|descriptor| descriptor.holds_raw_data() && !descriptor.journal.has_deletions());
    if holders.is_empty() || library.api_lock.is_mine() {
        return;
    }
    let flush = |cx: &mut Context| {
        commits::flush_and_commit_each(cx, &holders);
        commits::flush_sources(cx);
    };
    with_turn(library, BRIEFLY, |turn| between_calls(library, turn, flush));
}

/// The turn is kept until the fork is done.
pub fn before_fork(library: &Library) {
    if !fork::has_writable_files(library) || library.standing.is_abandoned() {
        return;
    }
    let is_taming = library.disk.lock().policy().mode == Mode::Tame;
    if is_taming && let Some(turn) = library.api_lock.enter_within(BRIEFLY) {
        contain(|| between_calls(library, &turn, fork::before));
        library.api_lock.keep_for_fork(turn);
    }
    fork::freeze_metadata(library);
}

pub fn after_fork_in_parent(library: &Library) {
    fork::after(library, false);
    library.api_lock.after_fork();
}

/// If another thread was in the middle of a handler, the library is left to itself.
pub fn after_fork_in_child(library: &Library) {
    fork::after(library, true);
    library.api_lock.after_fork();
    library.api_lock.reclaim();
    let was_in_use_elsewhere = !library.is_in_handler() && !library.tables_lock().is_free();
    if was_in_use_elsewhere {
        library.standing.abandon();
        library.threads.close_fast_path();
        if library.involvement.may_hold_writes() {
            warn("a forked child lacks the latest writes: another thread was in the middle of them");
        }
    } else if let Some(mut tables) = library.try_tables() {
        tables.inheritance = Inheritance::JustForked;
        library.threads.close_fast_path();
        library.passes().take_back_soon();
    }
}
