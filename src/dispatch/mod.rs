//! The way of one call through h5tame, and the moments that are no call.
//!
//! The gate first tries [`fast_path`]. Otherwise it goes through [`call`], which takes the turn and has routing.rs run
//! the handlers.

pub mod call;
pub mod checkpoints;
pub mod fast_path;
mod fast_transfer;
pub mod lifecycle;
mod recovery;
mod routing;
mod run;
