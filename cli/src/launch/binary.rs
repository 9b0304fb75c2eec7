//! Executes a file that is not text, as a shell does.
//!
//! `Command` uses `execvp`, which hands whatever the kernel refuses to /bin/sh. That is right for a script without
//! `#!`, but not for another processor's program or a data file.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use crate::obstacles::is_binary;

/// Strings as `execve` takes them, made before the `fork`.
struct List {
    _strings: Vec<CString>,
    /// Their addresses, and then 0.
    addresses: Vec<usize>,
}

pub struct Binary {
    path: CString,
    arguments: List,
    environment: List,
}

fn list(words: impl Iterator<Item = impl AsRef<OsStr>>) -> Option<List> {
    let strings: Vec<_> = words.map(|word| CString::new(word.as_ref().as_bytes()).ok()).collect::<Option<_>>()?;
    Some(List {
        addresses: strings.iter().map(|string| string.as_ptr() as usize).chain([0]).collect(),
        _strings: strings,
    })
}

impl Binary {
    /// `None` if the program is text, or cannot be found or read.
    pub fn of(command: &Command) -> Option<Self> {
        let path = which::which(command.get_program()).ok().filter(|path| is_binary(path))?;
        let mut variables: BTreeMap<_, _> = std::env::vars_os().map(|(name, value)| (name, Some(value))).collect();
        variables.extend(command.get_envs().map(|(name, value)| (name.into(), value.map(Into::into))));
        Some(Self {
            path: CString::new(path.as_os_str().as_bytes()).ok()?,
            arguments: list(std::iter::once(command.get_program()).chain(command.get_args()))?,
            environment: list(
                variables.into_iter().filter_map(|(name, value)| Some([name, value?].join(OsStr::new("=")))),
            )?,
        })
    }

    /// Returns only if it failed. It makes one system call, and so can follow a `fork`.
    pub fn exec(&self) -> io::Error {
        let [arguments, environment] = [&self.arguments, &self.environment].map(|list| list.addresses.as_ptr().cast());
        // SAFETY: each list ends in 0, and keeps its strings alive.
        unsafe { libc::execve(self.path.as_ptr(), arguments, environment) };
        io::Error::last_os_error()
    }
}
