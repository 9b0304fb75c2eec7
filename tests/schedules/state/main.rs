//! Runs the library's own passes, API lock and pools of dataspaces under schedules chosen by the checker Shuttle.
//!
//! It explores orders of operations, not the weaker orders of memory that some processors allow. Time stands still, so
//! no thread gives up waiting and goes ahead as a guest.

#![allow(dead_code, reason = "only parts of these modules are driven")]

#[path = "../../../src/state/api_lock.rs"]
mod api_lock;
#[allow(unfulfilled_lint_expectations, reason = "the fake dataspace is smaller than the real one")]
#[path = "../../../src/state/dataspace_pool.rs"]
mod dataspace_pool;
#[path = "../../../src/state/dataspaces.rs"]
mod dataspaces;
#[path = "../../../src/sys/lock.rs"]
pub mod lock;
#[path = "../../../src/state/passes.rs"]
mod passes;
#[path = "../../../src/state/per_thread.rs"]
mod per_thread;

mod hdf5;
mod pass_scenarios;
mod pool_scenarios;
mod stand_ins;

use std::sync::Arc;

use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::thread::{self, JoinHandle};
use shuttle::{Config, Runner};

use self::stand_ins::{api, chunks, filters, selection, stats, sys};

/// Runs a scenario under so many schedules of each of two kinds.
fn check(schedules: usize, scenario: fn()) {
    // The first switches threads all the time. The second lets one fall far behind, which some faults need.
    Runner::new(RandomScheduler::new_from_seed(1, schedules), Config::default()).run(scenario);
    Runner::new(PctScheduler::new_from_seed(1, 3, schedules), Config::default()).run(scenario);
}

fn spawn<T: Send + Sync + 'static>(shared: &Arc<T>, work: impl FnOnce(&T) + Send + 'static) -> JoinHandle<()> {
    let shared = shared.clone();
    thread::spawn(move || work(&shared))
}

fn join(threads: impl IntoIterator<Item = JoinHandle<()>>) {
    for thread in threads {
        thread.join().unwrap();
    }
}

/// Lets the checker switch threads here. Unlike a yield, it does not ask for that.
fn may_switch() {
    thread::sleep(std::time::Duration::ZERO);
}
