//! Safe forms of what we need from the kernel and the C library.

pub mod bytes;
pub mod c_heap;
pub mod clock;
pub mod code;
pub mod descriptor;
pub mod elf;
pub mod exit_status;
pub mod faults;
pub mod injection;
pub mod leases;
pub mod loaded;
pub mod lock;
pub mod lock_order;
pub mod node_share;
pub mod own_heap;
pub mod postponed;
pub mod process;
pub mod processor;
pub mod resources;
pub mod rows;
pub mod sanitizers;
pub mod shared_word;
pub mod signals;
pub mod symbols;
pub mod sync;
pub mod waiting;
