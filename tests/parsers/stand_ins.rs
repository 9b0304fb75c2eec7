//! The little that the parsers need of the rest of the library, which cannot be had without all of it.

pub mod faults {
    pub fn note() {}
}

pub mod own_heap {
    pub fn share_reserve() {}
}

pub mod sanitizers {
    pub fn not_a_leak<T>(allocate: impl FnOnce() -> T) -> T {
        allocate()
    }
}

pub mod sys {
    pub use super::sanitizers;
    pub use crate::bytes;

    pub mod stack {
        pub fn has_room(_: usize) -> bool {
            true
        }
    }

    pub mod lock_order {
        pub enum Rank {
            SpareCodecs,
        }
    }

    pub mod processor {
        pub const ADDRESS_RELOCATIONS: [u32; 3] = [1, 6, 7];

        pub fn page_size() -> usize {
            4096
        }
    }

    pub mod lock {
        use std::sync::{Mutex, MutexGuard, PoisonError};

        pub struct LockHandle;
        pub struct Lock<T>(Mutex<T>);

        impl<T> Lock<T> {
            pub const fn new(_: super::lock_order::Rank, value: T) -> Self {
                Self(Mutex::new(value))
            }

            pub fn lock(&self) -> MutexGuard<'_, T> {
                self.0.lock().unwrap_or_else(PoisonError::into_inner)
            }

            pub fn handle(&self) -> &LockHandle {
                &LockHandle
            }
        }
    }
}
