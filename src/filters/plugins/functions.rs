//! The functions of the codec libraries that one filter function uses.

use super::refusal::Refusal;
use crate::sys::c_heap::cast;
use crate::sys::linking;

pub struct Functions(Vec<(&'static str, usize)>);

impl Functions {
    /// Those that cannot be found are left out.
    pub fn behind(filter_function: usize, libraries: &[&[&'static str]]) -> Self {
        Self(libraries.iter().flat_map(|names| linking::library_used_by(filter_function, names)).collect())
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(known, _)| *known == name)
    }

    /// # Safety
    /// `F` must be the type of that function.
    pub unsafe fn get<F: Copy>(&self, name: &str) -> Result<F, Refusal> {
        let &(_, address) = self.0.iter().find(|(known, _)| *known == name).ok_or(Refusal::NoCodec)?;
        // SAFETY: the caller's promise.
        Ok(unsafe { cast(address) })
    }
}
