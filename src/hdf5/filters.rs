//! The filters of a dataset, and the functions that are registered for them.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};

use super::ffi::Id;
use super::session::{Session, ask};
use super::transfers::Direction;
use crate::sys::c_heap::cast;

pub(super) const H5Z_FLAG_OPTIONAL: c_uint = 1;
const H5Z_FLAG_REVERSE: c_uint = 0x100;
const H5Z_FILTER_CONFIG_BOTH_ENABLED: c_uint = 3;
/// Numbers below this are HDF5's own, and a program cannot register them.
const H5Z_FILTER_RESERVED: c_int = 256;
/// More than any filter has that we know.
const MOST_PARAMETERS: usize = 32;

/// One filter in a dataset's creation list.
pub struct FilterEntry {
    pub id: c_int,
    /// The name in the file, as [`short_name`] cuts it.
    pub name: String,
    pub is_optional: bool,
    pub parameters: Vec<u32>,
}

type FilterFunction = unsafe extern "C" fn(c_uint, usize, *const c_uint, usize, *mut usize, *mut *mut c_void) -> usize;

/// `H5Z_class2_t`, with which later classes begin.
#[repr(C)]
struct Class {
    version: c_int,
    id: c_int,
    has_encoder: c_uint,
    has_decoder: c_uint,
    name: *const c_char,
    can_apply: usize,
    set_local: usize,
    function: usize,
}

/// What HDF5 would call for a filter now.
pub struct RegisteredFilter {
    id: c_int,
    name: String,
    function: usize,
}

impl RegisteredFilter {
    /// As [`short_name`] cuts it.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn function(&self) -> usize {
        self.function
    }

    pub fn is_part_of_hdf5(&self) -> bool {
        self.id < H5Z_FILTER_RESERVED
    }
}

/// Names often go on with an address, after a colon or a semicolon.
fn short_name(name: &[u8]) -> String {
    let is_plain = |byte: &&u8| matches!(byte, b' '..=b'~') && !b":;".contains(byte);
    name.iter().take_while(is_plain).map(|&byte| char::from(byte)).collect()
}

impl Session<'_> {
    pub(super) fn filters_of(&self, creation: Id) -> Option<Vec<FilterEntry>> {
        // SAFETY: no pointers.
        let count = unsafe { ask!(self, H5Pget_nfilters(creation))? } as u32;
        (0..count).map(|n| self.filter_entry(creation, n)).collect()
    }

    fn filter_entry(&self, creation: Id, n: u32) -> Option<FilterEntry> {
        let mut flags = 0;
        let mut parameters = vec![0; MOST_PARAMETERS];
        let mut count = parameters.len();
        let mut name = [0u8; 48];
        let (values, text) = (parameters.as_mut_ptr(), name.as_mut_ptr().cast());
        // SAFETY: the arrays have the room given, and the last pointer may be null.
        let id = unsafe {
            ask!(self, H5Pget_filter2(creation, n, &mut flags, &mut count, values, name.len(), text, null_mut()))?
        };
        parameters.truncate(count);
        Some(FilterEntry { id, name: short_name(&name), is_optional: flags & H5Z_FLAG_OPTIONAL != 0, parameters })
    }

    /// Whether a filter can both encode and decode. This loads no plug-in.
    pub fn has_filter(&self, id: c_int) -> bool {
        let mut abilities = 0;
        // SAFETY: the pointer is to a local of the declared type.
        let is_registered = unsafe { ask!(self, H5Zget_filter_info(id, &mut abilities)) }.is_some();
        is_registered && abilities == H5Z_FILTER_CONFIG_BOTH_ENABLED
    }

    /// Has HDF5 look for a filter among its plug-ins, as it does before it decodes a chunk. Says whether it has it now.
    pub fn load_filter(&self, id: c_int) -> bool {
        // SAFETY: no pointers.
        unsafe { ask!(self, H5Zfilter_avail(id)) }.is_some_and(|is_available| is_available > 0) && self.has_filter(id)
    }

    /// No public function tells this, and HDF5 registers plug-ins without one. So we ask `H5Z_find`, which every shared
    /// build exports.
    pub fn registered_filter(&self, id: c_int) -> Option<RegisteredFilter> {
        // It was `class *(id)`, and became `herr_t (bool may_be_missing, id, class **)` within 1.14. These arguments
        // suit both, since the first matters to the later form only for a filter that is missing.
        type Find = unsafe extern "C" fn(c_int, c_int, *mut *const Class) -> *const Class;
        if !self.has_filter(id) {
            return None;
        }
        let mut class = null();
        // SAFETY: see above. The filter is registered, so the call pushes no error, and a class's name is null or a
        // string. The table does not change while we have the turn.
        unsafe {
            let returned = cast::<Find>(self.api.find_filter?)(id, id, &mut class);
            let class = if class.is_null() { returned } else { class }.as_ref().filter(|class| class.id == id)?;
            let name = if class.name.is_null() { c"" } else { CStr::from_ptr(class.name) };
            Some(RegisteredFilter { id, name: short_name(name.to_bytes()), function: class.function })
        }
    }

    /// Calls a filter's function as HDF5 would. `None` if it fails or declines.
    ///
    /// # Safety
    /// The function must still be registered, return normally, and be safe with these parameters and this data.
    pub unsafe fn run_filter(
        &self,
        filter: &RegisteredFilter,
        direction: Direction,
        parameters: &[u32],
        data: &[u8],
    ) -> Option<Vec<u8>> {
        let allocate = self.api.functions.H5allocate_memory?;
        let free = self.api.functions.H5free_memory?;
        let flags = H5Z_FLAG_OPTIONAL | if direction == Direction::Read { H5Z_FLAG_REVERSE } else { 0 };
        // bitshuffle reads past those that it is given.
        let padded = [parameters, &[0; MOST_PARAMETERS]].concat();
        let mut room = data.len();
        self.silence();
        // SAFETY: the caller's promise. The block has the size of the data, and the function may replace it by another
        // of HDF5's heap.
        unsafe {
            let mut block = allocate(room, false);
            if block.is_null() {
                return None;
            }
            block.cast::<u8>().copy_from_nonoverlapping(data.as_ptr(), data.len());
            let function: FilterFunction = cast(filter.function);
            let len = function(flags, parameters.len(), padded.as_ptr(), data.len(), &mut room, &mut block);
            let has_worked = (1..=isize::MAX as usize).contains(&len) && !block.is_null();
            let output = has_worked.then(|| std::slice::from_raw_parts(block.cast::<u8>(), len).to_vec());
            free(block);
            self.clear_errors();
            output
        }
    }
}
