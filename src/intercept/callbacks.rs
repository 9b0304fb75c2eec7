//! The program's filters and conversions, which HDF5 may call in the middle of a transfer that we serve or cut up.
//!
//! Neither an exception nor a `longjmp` can pass over our frames. So if one of them may end that way, the transfers
//! that could call it are left to HDF5.

use super::Work;
use super::arguments::Arguments;
use crate::attach::may_jump_away;

/// An `H5Z_class1_t` begins with the filter's number, which is at least this. Later classes begin with their version.
const H5Z_FILTER_RESERVED: u32 = 256;

#[derive(Default)]
pub struct Callbacks {
    pub filter_may_jump: bool,
    pub conversion_may_jump: bool,
    /// Why files are only counted from now on, if a callback or a property of the program's is the reason.
    pub lasting_reason: Option<&'static str>,
}

impl Callbacks {
    pub fn any_may_jump(&self) -> bool {
        self.filter_may_jump || self.conversion_may_jump
    }
}

impl Work<'_> {
    /// The filter's function is the fifth word of an `H5Z_class1_t`, and the sixth of later classes.
    pub fn after_register_filter(&mut self, arguments: &Arguments) -> Option<()> {
        let words = if *arguments.array::<u32>(0, 1).first()? < H5Z_FILTER_RESERVED { 6 } else { 5 };
        self.open.callbacks.filter_may_jump |= may_jump_away(*arguments.array(0, words).last()?);
        Some(())
    }

    /// HDF5 closes the id that such a link's callback returns, and miscounts the program's references to it.
    pub fn before_register_links(&mut self) {
        self.become_passive_for_good("the program has a class of links of its own");
    }

    pub fn become_passive_for_good(&mut self, reason: &'static str) {
        if self.open.callbacks.lasting_reason.is_none() {
            self.open.callbacks.lasting_reason = Some(reason);
            self.become_passive(reason);
        }
    }

    pub fn after_register_conversion(&mut self, arguments: &Arguments) {
        self.open.callbacks.conversion_may_jump |= may_jump_away(arguments.word(4) as usize);
    }
}
