//! The geometry of one read or write.

use crate::selection::{BufferLayout, Selection};

/// Where its elements lie in the dataset, and in the program's buffer.
pub struct Plan {
    pub selection: Selection,
    pub layout: BufferLayout,
    /// In memory.
    pub element_bytes: usize,
    /// From the start of the program's buffer to the end of its last selected element.
    pub buffer_bytes: usize,
}
