//! Safe forms of what we need from the kernel and the C library.

pub mod bytes;
pub mod c_heap;
pub mod clock;
pub mod descriptor;
pub mod exit_status;
pub mod faults;
pub mod injection;
pub mod leases;
pub mod lock;
pub mod own_heap;
pub mod postponed;
pub mod process;
pub mod processor;
pub mod ranks;
pub mod resources;
pub mod sanitizers;
pub mod shared_word;
pub mod symbols;
pub mod sync;
pub mod waiting;
