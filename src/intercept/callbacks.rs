//! The program's filters and conversions, which HDF5 may call in the middle of a transfer that we serve or cut up.
//!
//! Neither an exception nor a `longjmp` can pass over our frames. So if one of them may end that way, the transfers
//! that could call it are left to HDF5.

use super::Work;
use super::arguments::Arguments;
use crate::attach::may_jump_away;

/// `H5Z_CLASS_T_VERS`, with which an `H5Z_class2_t` begins. An `H5Z_class1_t` begins with the filter's number.
const CLASS_VERSION: u32 = 1;

#[derive(Default)]
pub struct Callbacks {
    pub filter_may_jump: bool,
    pub conversion_may_jump: bool,
}

impl Callbacks {
    pub fn any_may_jump(&self) -> bool {
        self.filter_may_jump || self.conversion_may_jump
    }
}

impl Work<'_> {
    /// The filter's function is the last word of either struct.
    pub fn after_register_filter(&mut self, arguments: &Arguments) -> Option<()> {
        let words = if arguments.array::<u32>(0, 1) == [CLASS_VERSION] { 6 } else { 5 };
        self.open.callbacks.filter_may_jump |= may_jump_away(*arguments.array(0, words).last()?);
        Some(())
    }

    pub fn after_register_conversion(&mut self, arguments: &Arguments) {
        self.open.callbacks.conversion_may_jump |= may_jump_away(arguments.word(4) as usize);
    }
}
