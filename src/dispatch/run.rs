//! Runs a handler: gives it its context, and keeps its panics, its failed calls and its `errno` inside.

use crate::handlers::{Context, Depth, failures};
use crate::hdf5::Id;
use crate::state::Library;
use crate::state::activity::Activity;
use crate::state::api_lock::Turn;
use crate::sys::process::contain;

/// Where and when a handler runs.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub library: &'a Library,
    pub turn: &'a Turn,
    /// The call whose callback this is, if any.
    pub enclosing: Activity,
    /// The first argument of the call, if there is one.
    pub subject: Id,
}

impl<'a> Scene<'a> {
    /// For a moment that is no call of the program's.
    pub fn between_calls(library: &'a Library, turn: &'a Turn) -> Self {
        Self { library, turn, enclosing: Activity::default(), subject: Id(-1) }
    }

    /// `None` if the handler has panicked, or could not run because our own code is under way beneath it.
    #[inline]
    pub fn run<T>(self, handler: impl FnOnce(&mut Context) -> T) -> Option<T> {
        contain(|| {
            let mut tables = self.library.tables_for(self.turn)?;
            let hdf5 = self.library.session(self.turn);
            let mut cx = Context::new(self.library, &mut tables, &hdf5, self.depth(), self.subject);
            let result = handler(&mut cx);
            failures::note_failed_write(&mut cx);
            Some(result)
        })?
    }

    #[inline]
    fn depth(self) -> Depth {
        if self.turn.is_outermost() {
            Depth::Outermost
        } else if self.turn.is_nested() && self.enclosing.iterates {
            Depth::InIteration
        } else {
            Depth::InCall
        }
    }
}
