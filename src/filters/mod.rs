//! The filters that h5tame applies itself, and the worker threads that run them.

#[forbid(unsafe_code)]
mod builtin;
#[forbid(unsafe_code)]
pub mod codec;
#[forbid(unsafe_code)]
pub mod deflate;
mod error;
pub mod workers;
