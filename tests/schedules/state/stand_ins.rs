//! What the files of src/state need from the rest of the library, for the model checker. hdf5.rs has the rest.

pub mod sys {
    pub use crate::lock;

    pub mod sync {
        use std::time::Duration;

        use shuttle::rand::Rng;
        pub use shuttle::sync::atomic::{
            AtomicBool, AtomicI32, AtomicI64, AtomicU8, AtomicU32, AtomicU64, AtomicUsize,
        };

        pub const fn smaller_in_model(_: usize, in_model: usize) -> usize {
            in_model
        }

        /// A sleep may end at any time. If it always yielded, no other thread could be held up for the whole of one.
        pub fn sleep(_: Duration) {
            if shuttle::rand::thread_rng().gen_bool(0.5) {
                shuttle::thread::yield_now();
            }
        }

        pub fn sleep_while_one(_: &AtomicU32, _: Duration) {
            shuttle::thread::yield_now();
        }

        pub fn wake_one(_: &AtomicU32) {}

        pub struct Instant;

        impl Instant {
            pub fn now() -> Self {
                Self
            }

            pub fn elapsed(&self) -> Duration {
                Duration::ZERO
            }
        }
    }

    pub mod process {
        pub fn is_single_threaded() -> bool {
            false
        }

        pub fn thread_id() -> usize {
            usize::from(shuttle::current::me()) + 1
        }

        pub fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
            Some(work())
        }

        pub fn undisturbed<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
    }

    pub mod waiting {
        use std::time::Duration;

        pub struct ThreadClock(pub i32);

        impl ThreadClock {
            pub fn own() -> Self {
                Self(0)
            }

            pub fn time(&self) -> Duration {
                Duration::ZERO
            }

            pub fn is_at_work(&self) -> bool {
                true
            }
        }

        pub fn without_python_lock<T>(wait: impl FnOnce() -> T) -> T {
            wait()
        }
    }

    /// The checker runs all threads on one, so the real check would mix up their locks.
    pub mod lock_order {
        #[derive(Clone, Copy)]
        pub enum Rank {
            Tables,
            ThreadState,
            Quarantine,
            PooledIds,
        }

        pub fn check(_: Rank) {}
        pub fn note_taken(_: Rank) {}
        pub fn note_released(_: Rank) {}
    }

    pub mod injection {
        pub fn point() {}
    }

    pub mod postponed {
        pub fn released(_: usize) {}
    }
}

pub mod api {
    #[derive(Clone, Copy)]
    pub struct CallSite;
}

pub mod chunks {
    pub struct ServedDataset;
}

pub mod filters {
    pub mod workers {
        pub fn are_busy() -> bool {
            false
        }
    }
}

pub mod selection {
    use crate::hdf5::Space;

    pub struct Selection;

    impl Selection {
        pub fn of(_: &Space) -> Option<Self> {
            unreachable!("no scenario counts elements")
        }

        pub fn elements(&self) -> u64 {
            unreachable!("no scenario counts elements")
        }
    }
}

pub mod stats {
    pub struct Meter;
    pub struct LibraryStats;

    impl LibraryStats {
        pub fn time_wait<T>(&self, wait: impl FnOnce() -> T) -> T {
            wait()
        }
    }

    pub fn counts_calls() -> bool {
        false
    }
}
