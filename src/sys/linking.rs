//! Which definition of a function some code of the program's uses. A process may hold several copies of a library.

use super::elf::Object;
use super::loaded::{main_namespace, while_nothing_changes};
use super::symbols;

/// The addresses of those of these functions that one library has: the one whose `names[0]` the code at `user` calls.
pub fn library_used_by(user: usize, names: &[&'static str]) -> Vec<(&'static str, usize)> {
    let find_all = |_: &_| {
        // SAFETY: nothing is unloaded while this runs.
        let objects = unsafe { main_namespace() };
        let user = objects.iter().find(|object| object.span().contains(&user))?;
        let Some(library) = provider(&objects, user, names[0]) else {
            return user.path().is_empty().then(|| in_program(user, names));
        };
        Some(names.iter().filter_map(|&name| Some((name, library.find(name)?))).collect())
    };
    while_nothing_changes(find_all).flatten().unwrap_or_default()
}

/// A program exports only what its libraries ask for, but keeps a table of the rest unless it is stripped.
fn in_program(program: &Object, names: &[&'static str]) -> Vec<(&'static str, usize)> {
    let found = symbols::functions_of_program(names);
    found.into_iter().map(|(name, offset)| (name, program.base.wrapping_add(offset))).collect()
}

/// The object to which the name is bound. Until it is, the nearest that defines it among the user and what that needs.
fn provider<'a>(objects: &'a [Object], user: &'a Object, name: &str) -> Option<&'a Object> {
    for binding in user.bindings().filter(|binding| binding.name == name.as_bytes()) {
        // SAFETY: the word is one of the user's relocations.
        let address = unsafe { binding.word.read_volatile() };
        if let Some(bound) = objects.iter().find(|object| object.find(name) == Some(address)) {
            return Some(bound);
        }
    }
    let mut reached = vec![user];
    let mut next = 0;
    while let Some(&object) = reached.get(next) {
        if object.find(name).is_some() {
            return Some(object);
        }
        for soname in object.needed() {
            let needed = objects.iter().find(|other| other.soname() == soname);
            reached.extend(needed.filter(|needed| !reached.iter().any(|known| known.base == needed.base)));
        }
        next += 1;
    }
    None
}
