//! Threads call a build of HDF5 that is not thread-safe, through a model of the gate and the real passes and API lock.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use crate::api_lock::{ApiLock, Turn};
use crate::passes::{Pass, Passes};
use crate::stats::LibraryStats;
use crate::sys::process::thread_id;
use crate::{check, join, may_switch, spawn};

const FUNCTIONS: usize = 2;
/// Few, so that they run out and are given again.
const PASSES_AT_A_TIME: u8 = 2;
/// Nothing is called at these addresses.
const REAL: usize = 0x1000;
const FAST_PATH: usize = 0x2000;
const FRAME: usize = 0x3000;

#[derive(Debug, PartialEq)]
enum Way {
    OnPass,
    Long,
}

struct Gate {
    table: &'static [Pass],
    lock: ApiLock,
    /// The checker does not see this one, so it adds no steps.
    is_in_hdf5: std::sync::atomic::AtomicBool,
}

impl Gate {
    fn new() -> Arc<Self> {
        let table = Box::leak(Box::new([const { Pass::none() }; FUNCTIONS]));
        let lock = ApiLock::new(false, &LibraryStats, Passes::new(table));
        Arc::new(Self { table, lock, is_in_hdf5: false.into() })
    }

    fn hdf5(&self) {
        assert!(!self.is_in_hdf5.swap(true, SeqCst), "two threads are inside HDF5");
        // A call may last for any number of the other threads' steps.
        shuttle::thread::yield_now();
        may_switch();
        self.is_in_hdf5.store(false, SeqCst);
    }

    /// `h5tame_gate` in src/attach/x86_64.rs. Its `add` and `sub` have no `lock` prefix, so each is a load and a store.
    fn call(&self, function: usize) -> Way {
        let pass = &self.table[function];
        if pass.fast_path.load(SeqCst) != 0 || pass.thread.load(SeqCst) != thread_id() {
            return self.long_way(function);
        }
        let left = pass.left.load(SeqCst) - 1;
        pass.left.store(left, SeqCst);
        if left < 0 {
            return self.long_way(function);
        }
        pass.calls.store(pass.calls.load(SeqCst) + 1, SeqCst);
        if pass.thread.load(SeqCst) != thread_id() {
            pass.calls.store(pass.calls.load(SeqCst) - 1, SeqCst);
            return self.long_way(function);
        }
        assert_eq!(pass.real.load(SeqCst), REAL + function);
        self.hdf5();
        pass.calls.store(pass.calls.load(SeqCst) - 1, SeqCst);
        Way::OnPass
    }

    /// `enter` and `leave` in src/attach/gate.rs and src/dispatch/call.rs.
    fn long_way(&self, function: usize) -> Way {
        self.lock.admit();
        let turn = self.lock.enter(FRAME);
        self.hdf5();
        let passes = self.lock.passes();
        let count = if passes.have_ended() { 0 } else { PASSES_AT_A_TIME };
        passes.end_call(function, REAL + function, count);
        self.lock.leave(turn);
        Way::Long
    }

    fn between_calls(&self, turn: Turn) {
        assert!(turn.is_outermost());
        self.hdf5();
        self.lock.leave(turn);
    }

    /// Leaves this thread with a pass for each function.
    fn begin(&self) {
        for function in 0..FUNCTIONS {
            assert_eq!([self.call(function), self.call(function)], [Way::Long, Way::OnPass]);
        }
    }

    fn call_each(&self) {
        for function in 0..FUNCTIONS {
            self.call(function);
        }
    }

    fn has_passes(&self) -> bool {
        self.table.iter().any(|pass| pass.thread.load(SeqCst) != 0)
    }
}

#[test]
fn a_second_and_a_third_thread_never_meet_the_first_inside_hdf5() {
    check(1500, || {
        let gate = Gate::new();
        gate.begin();
        let others = [0, 1].map(|function| spawn(&gate, move |gate| assert_eq!(gate.call(function), Way::Long)));
        gate.call_each();
        gate.call_each();
        join(others);
    });
}

#[test]
fn threads_that_begin_at_once_never_meet_inside_hdf5() {
    check(300, || {
        let gate = Gate::new();
        let work = |gate: &Gate| {
            gate.call(0);
            gate.call(0);
        };
        join([spawn(&gate, work), spawn(&gate, work)]);
        assert!(!gate.has_passes());
    });
}

#[test]
fn a_checkpoint_and_a_fork_enter_only_between_calls() {
    check(500, || {
        let gate = Gate::new();
        gate.begin();
        let checkpoint = spawn(&gate, |gate| gate.between_calls(gate.lock.enter_between_calls()));
        let fork = spawn(&gate, |gate| gate.between_calls(gate.lock.enter_within(Duration::MAX).unwrap()));
        gate.call_each();
        gate.call_each();
        join([checkpoint, fork]);
    });
}

#[test]
fn no_pass_survives_the_arrival_of_a_second_thread() {
    check(500, || {
        let gate = Gate::new();
        gate.call(0);
        let second = spawn(&gate, |gate| gate.lock.admit());
        // Its first pass for this function may be given at any moment of that arrival.
        gate.call(1);
        join([second]);
        assert!(!gate.has_passes());
    });
}

#[test]
fn each_of_two_newcomers_is_admitted_only_once_no_pass_is_left() {
    check(300, || {
        let gate = Gate::new();
        gate.begin();
        let arrive = |gate: &Gate| {
            gate.lock.admit();
            assert!(!gate.has_passes(), "a pass has survived");
        };
        join([spawn(&gate, arrive), spawn(&gate, arrive)]);
    });
}

#[test]
fn no_pass_survives_being_taken_back_while_it_is_in_use() {
    check(300, || {
        let gate = Gate::new();
        gate.begin();
        let other = spawn(&gate, |gate| gate.lock.passes().take_back());
        // If it goes the long way, it has rightly got a new pass.
        let has_new_pass = gate.call(0) == Way::Long;
        join([other]);
        assert_eq!(gate.call(1), Way::Long);
        assert!(has_new_pass || gate.call(0) == Way::Long);
    });
}

#[test]
fn a_fast_path_that_is_given_while_passes_are_taken_back_can_be_taken_back_later() {
    check(300, || {
        let gate = Gate::new();
        let passes = gate.lock.passes();
        // So one function is already noted as given, and the other is not.
        gate.call(0);
        let other = spawn(&gate, |gate| {
            for function in 0..FUNCTIONS {
                gate.lock.passes().give_fast_path(function, FAST_PATH);
            }
        });
        passes.take_back();
        join([other]);
        passes.take_back();
        assert!(!(0..FUNCTIONS).any(|function| passes.has_fast_path(function)));
    });
}
