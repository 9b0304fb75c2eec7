//! What can be told of the program's code from an address in it.

use std::os::unix::ffi::OsStringExt;

use super::loaded::with_object_at;

/// Where an address lies.
#[derive(Default)]
pub struct CodeLocation {
    /// Of the program or a library. Empty if it is neither, or in another namespace.
    pub path: Vec<u8>,
    /// The address as that file knows it.
    pub offset: usize,
    pub is_in_program: bool,
}

pub fn location_of(address: usize) -> CodeLocation {
    let found = with_object_at(address, |object| (object.path().to_vec(), address.wrapping_sub(object.base)));
    let Some((path, offset)) = found else { return CodeLocation { offset: address, ..CodeLocation::default() } };
    let is_in_program = path.is_empty();
    let path =
        if is_in_program { std::env::current_exe().unwrap_or_default().into_os_string().into_vec() } else { path };
    CodeLocation { path, offset, is_in_program }
}

/// Whether a function may end by an exception or a `longjmp`, going by what its file imports. A plug-in of HDF5's is
/// written to be called from C, and has nobody to throw to. Code that was made at run time may do anything.
pub fn may_jump_away(function: usize) -> bool {
    let has = |name: &[u8], part: &[u8]| name.windows(part.len()).any(|window| window == part);
    with_object_at(function, |object| {
        object.find("H5PLget_plugin_type").is_none()
            && (object.needed().any(|library| has(library, b"c++"))
                || object.bindings().any(|import| has(import.name, b"longjmp")))
    })
    .unwrap_or(true)
}
