//! The settings as a library has last taken them up. `h5tame_set` may change them at any time, and handlers need them
//! to stay the same for the length of a call.

use crate::settings::{self, Limit, Mode, Policy};

#[derive(Default)]
pub struct AdoptedSettings {
    /// With its revision. `None` before the first call on a file, and after `H5close`.
    adopted: Option<(Policy, u32)>,
    /// What the program has given to `H5set_free_list_limits`.
    programs_free_lists: Option<[i32; 6]>,
}

impl AdoptedSettings {
    #[inline]
    pub fn policy(&self) -> Option<&Policy> {
        self.adopted.as_ref().map(|(policy, _)| policy)
    }

    /// False also while there is no policy.
    #[inline]
    pub fn say(&self, question: impl FnOnce(&Policy) -> bool) -> bool {
        self.policy().is_some_and(question)
    }

    pub fn is_taming(&self) -> bool {
        self.say(|policy| policy.mode == Mode::Tame)
    }

    /// Whether the unused pages of files' hash tables go back to the system.
    pub fn thins_file_tables(&self) -> bool {
        self.say(|policy| policy.metadata_cache == Limit::Auto)
    }

    #[inline]
    pub fn revision(&self) -> Option<u32> {
        self.adopted.as_ref().map(|&(_, revision)| revision)
    }

    #[inline]
    pub fn are_current(&self) -> bool {
        self.revision() == Some(settings::revision())
    }

    pub fn adopt_current(&mut self) -> Policy {
        let revision = settings::revision();
        self.adopted.insert((settings::policy(), revision)).0
    }

    pub fn forget(&mut self) {
        self.adopted = None;
    }

    pub fn programs_free_lists(&self) -> Option<[i32; 6]> {
        self.programs_free_lists
    }

    pub fn note_programs_free_lists(&mut self, limits: [i32; 6]) {
        self.programs_free_lists = Some(limits);
    }
}
