//! What each of HDF5's public functions does, and the arguments of a call to one as typed values.
//!
//! This is the only layer that knows the positions of arguments, or follows the program's pointers.

mod arguments;
mod barriers;
mod calls;
mod fast_calls;
mod functions;
mod id_sources;
mod pointers;
mod properties;

pub use arguments::{Arguments, WORDS};
pub use barriers::{Barrier, Dataspaces};
pub use calls::{
    Call, CreateDataset, Direction, FilterClass, NewLink, OpenFile, OpenObject, ReadChunk, Resize, Transfer,
    Transferred, WriteChunk,
};
pub use fast_calls::{FastCall, FastFunction, SelectHyperslab, SpaceFunction};
pub use functions::{Effect, Function, Kind};
pub use id_sources::{CallSite, IdSource};
pub use pointers::{AxisArray, Out};
