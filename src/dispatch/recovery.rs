//! After a fault of our own, hands HDF5 all that we hold and from then on only counts.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::run::Scene;
use crate::chunks::{ServedDataset, cache};
use crate::handlers::dataset::drain::{self, Occasion};
use crate::handlers::dataset::write_back::{self, Haste};
use crate::handlers::file::eligibility;
use crate::handlers::{Context, failures};
use crate::hdf5::{Errors, Id};
use crate::state::pass_through::Passivity;
use crate::state::{Library, PassThrough};
use crate::stats::{self, Finding};
use crate::sys::faults;
use crate::sys::process::{contain, warn};

#[inline]
fn is_due(library: &Library) -> bool {
    faults::any() && !library.standing.has_recovered()
}

/// Runs a handler that has to drain what we hold. It gives `None` if it leaves the rest to HDF5. If a fault has come
/// meanwhile, or has cut it short, it then runs again with nothing held.
#[inline]
pub fn run_and_recover<T>(scene: Scene, mut handler: impl FnMut(&mut Context) -> Option<T>) -> Option<T> {
    loop {
        let is_last_try = is_due(scene.library);
        if is_last_try {
            recover(scene);
        }
        let result = scene.run(&mut handler).flatten();
        if result.is_some() || is_last_try || !is_due(scene.library) {
            return result;
        }
    }
}

#[cold]
fn recover(scene: Scene) {
    let library = scene.library;
    library.threads.forbid_fast_path();
    library.passes().take_back_soon();
    Scene { subject: Id(-1), ..scene }.run(|cx| {
        library.threads.close_fast_path();
        library.standing.note_recovery();
        if contain(|| hand_back_everything(cx)).is_none() && library.involvement.may_hold_writes() {
            warn("could not store the latest writes: h5tame has had a fault");
        }
        cx.tables.passivity = Passivity::ForGood(PassThrough::OwnFault);
    });
}

/// Each step is contained, so that a second fault costs no more than that step.
fn hand_back_everything(cx: &mut Context) {
    contain(cache::empty);
    contain(|| cx.library.dataspaces().hand_back_all(cx.hdf5));
    let all = cx.tables.serving.datasets.all().map(|record| record.served());
    let writable: Vec<Arc<ServedDataset>> = all.filter(|served| served.format.is_writable).cloned().collect();
    for served in writable {
        // It may have ceased to be active without having been drained.
        let is_drained = contain(|| {
            cx.tables.serving.active.insert(served.key);
            drain::served_dataset(cx, served.key, Occasion::Look);
        });
        if is_drained.is_none() || served.is_doubtful.load(Relaxed) {
            served.state.lock().pending = Default::default();
            failures::note_lost_data(cx, &served, Errors::of_own_fault());
        }
    }
    write_back::store(cx, Haste::Everything);
    eligibility::pass_all_through(cx, PassThrough::OwnFault);
    report(cx.library);
}

fn report(library: &Library) {
    let (code, cause, advice) = match faults::first_panic() {
        Some(panic) => ("internal_fault", panic, "This is a bug in h5tame. Please report it with this message."),
        None => ("out_of_memory", "found no memory for its records", "Raise the limit on the process's memory."),
    };
    let message = format!("h5tame {cause}. From then on it only counted.");
    stats::report(Finding {
        code,
        message,
        advice: advice.into(),
        library: library.stats.number(),
        ..Finding::default()
    });
}
