//! What a program's file says about why the library could not attach, or why it could not be started.
//!
//! The library logs a reason for each HDF5 that it sees. These are the cases in which it sees none.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use elf::endian::AnyEndian;
use elf::file::Class;
use elf::{ElfStream, abi};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{getgid, getuid};

use crate::shell::quoted;

type Elf = ElfStream<AnyEndian, File>;

/// Linux reads this much of a script's first line, and follows this many scripts to an interpreter.
const FIRST_LINE_BYTES: u64 = 256;
const MOST_SCRIPTS: usize = 5;
/// Enough for `mpirun` with its options, without reading every file that a wildcard has matched.
const MOST_ARGUMENTS: usize = 32;
/// glibc's own goes by several names, so the others are listed.
const FOREIGN_LOADERS: [&str; 4] = ["ld-musl", "ld-uClibc", "ld64-uClibc", "linker64"];
/// Every HDF5 has this in its data, followed by the version, even when it is stripped.
const BANNER: &[u8] = b"HDF5 library version: ";

fn first_line(path: &Path) -> Option<Vec<u8>> {
    BufReader::new(open(path)?.take(FIRST_LINE_BYTES)).split(b'\n').next()?.ok()
}

/// As shells tell it from a script without `#!`.
pub fn is_binary(path: &Path) -> bool {
    first_line(path).is_some_and(|line| line.contains(&0) || line.starts_with(&abi::ELFMAGIC))
}

/// The words after a script's `#!`.
pub fn interpreter_words(script: &Path) -> Option<Vec<OsString>> {
    let line = first_line(script)?;
    let words = line.strip_prefix(b"#!")?.split(|byte| b" \t".contains(byte)).filter(|word| !word.is_empty());
    Some(words.map(|word| OsStr::from_bytes(word).into()).collect())
}

/// The program that runs a script, seen through `env`.
fn interpreter(script: &Path) -> Option<PathBuf> {
    let words = interpreter_words(script)?;
    let (first, rest) = words.split_first()?;
    if Path::new(first).ends_with("env") {
        rest.iter().find_map(|word| which::which(word).ok())
    } else {
        Some(first.into())
    }
}

/// Opening a pipe could wait for ever.
fn open(path: &Path) -> Option<File> {
    path.is_file().then(|| File::open(path).ok())?
}

fn open_elf(path: &Path) -> Option<Elf> {
    Elf::open_stream(open(path)?).ok()
}

/// The dynamic loader that a program asks for.
pub fn loader(program: &Path) -> Option<PathBuf> {
    let segment = *open_elf(program)?.segments().iter().find(|segment| segment.p_type == abi::PT_INTERP)?;
    let mut name = vec![0; segment.p_filesz.min(libc::PATH_MAX as u64) as usize];
    open(program)?.read_exact_at(&mut name, segment.p_offset).ok()?;
    Some(OsStr::from_bytes(name.split(|&byte| byte == 0).next()?).into())
}

fn is_foreign(loader: &Path) -> bool {
    let name = loader.file_name().unwrap_or_default().as_bytes();
    FOREIGN_LOADERS.iter().any(|start| name.starts_with(start.as_bytes()))
}

/// Another C library's loader would try to load h5tame, fail, and end the program.
pub fn would_die_of_preloading(word: &OsStr) -> bool {
    executable(word).and_then(|(path, _)| loader(&path)).is_some_and(|loader| is_foreign(&loader))
}

/// The names in the dynamic section that have this tag.
fn dynamic_names(file: &mut Elf, tag: i64) -> Vec<String> {
    let entries = file.dynamic().ok().flatten().into_iter().flatten();
    let offsets: Vec<_> = entries.filter(|entry| entry.d_tag == tag).map(|entry| entry.d_val() as usize).collect();
    let Ok(Some((_, names))) = file.dynamic_symbol_table() else { return Vec::new() };
    offsets.into_iter().filter_map(|offset| names.get(offset).ok().map(String::from)).collect()
}

fn needed_hdf5(file: &mut Elf) -> Option<String> {
    dynamic_names(file, abi::DT_NEEDED).into_iter().find(|name| name.starts_with("libhdf5"))
}

/// The version of an HDF5 that is part of the file itself.
fn built_in_hdf5(file: &mut Elf) -> Option<String> {
    [".data", ".rodata"].into_iter().find_map(|name| {
        let section = *file.section_header_by_name(name).ok()??;
        let (data, _) = file.section_data(&section).ok()?;
        memchr::memmem::find_iter(data, BANNER).find_map(|at| {
            let version = data[at + BANNER.len()..].iter().take_while(|byte| byte.is_ascii_digit() || **byte == b'.');
            Some(version.map(|&byte| char::from(byte)).collect::<String>()).filter(|version| version.len() > 2)
        })
    })
}

/// What makes the program gain privileges when this user runs it. The loader then ignores `LD_PRELOAD`.
fn privilege(program: &Path) -> Option<&'static str> {
    let file = program.metadata().ok()?;
    let has = |bits| file.mode() & bits == bits;
    if statvfs(program).ok()?.flags().contains(FsFlags::ST_NOSUID) {
        None
    } else if has(libc::S_ISUID) && file.uid() != getuid().as_raw() {
        Some("is setuid")
    } else if has(libc::S_ISGID | libc::S_IXGRP) && file.gid() != getgid().as_raw() {
        Some("is setgid")
    } else {
        let has_capabilities = matches!(xattr::get_deref(program, "security.capability"), Ok(Some(_)));
        (has_capabilities && !getuid().is_root()).then_some("has file capabilities")
    }
}

/// What is in the way, as a sentence without its subject.
fn obstacle(program: &Path, library: &Path) -> Option<String> {
    if let Some(privilege) = privilege(program) {
        return Some(format!(
            "{privilege}, so the system ignores LD_PRELOAD for it. Run a plain copy of it, or run h5tame as the user \
             that it becomes."
        ));
    }
    let (mut file, ours) = (open_elf(program)?, open_elf(library)?.ehdr);
    if file.ehdr.class == Class::ELF32 {
        return Some("is a 32-bit program, and h5tame can be preloaded only into 64-bit ones.".into());
    }
    if file.ehdr.e_machine != ours.e_machine {
        return Some("is built for another processor than h5tame is.".into());
    }
    if let Some(version) = built_in_hdf5(&mut file) {
        return Some(format!(
            "has HDF5 {version} linked statically. Link it to the shared libhdf5: with h5cc, add -shlib."
        ));
    }
    match loader(program) {
        // The loader itself can be run, and has none.
        None if !dynamic_names(&mut file, abi::DT_SONAME).is_empty() => None,
        None => Some("is linked statically, so nothing can be preloaded into it.".into()),
        Some(loader) if is_foreign(&loader) => {
            Some(format!("is not built for glibc, which h5tame needs: its loader is {}.", quoted(loader)))
        }
        Some(_) => None,
    }
}

/// The file that the system runs for this word, and how to call it in a sentence.
fn executable(word: &OsStr) -> Option<(PathBuf, String)> {
    let named = which::which(word).ok()?;
    let last =
        std::iter::successors(Some(named.clone()), |script| interpreter(script)).take(MOST_SCRIPTS + 1).last()?;
    let subject =
        if last == named { quoted(word) } else { format!("{}, the interpreter of {},", quoted(&last), quoted(word)) };
    Some((last, subject))
}

/// Why the library cannot attach under this command, if its files tell. An argument that is a program with HDF5 counts
/// too, since launchers such as `env`, `timeout` and `mpirun` are not what the user means to look at.
pub fn in_command(words: &[OsString], library: &Path) -> Option<String> {
    let uses_hdf5 = |path: &Path| {
        open_elf(path).and_then(|mut file| needed_hdf5(&mut file).or_else(|| built_in_hdf5(&mut file))).is_some()
    };
    let launched = words[1..].iter().take(MOST_ARGUMENTS).filter_map(|word| executable(word));
    let mut programs = launched.filter(|(path, _)| uses_hdf5(path)).chain(executable(&words[0]));
    programs.find_map(|(path, subject)| Some(format!("{subject} {}", obstacle(&path, library)?)))
}

/// For when nothing was logged and nothing is known to be in the way.
pub fn never_loaded(words: &[OsString]) -> String {
    let linked =
        words.iter().take(1 + MOST_ARGUMENTS).filter_map(|word| executable(word)).find_map(|(path, subject)| {
            Some(format!("{subject} is linked to {}", quoted(needed_hdf5(&mut open_elf(&path)?)?)))
        });
    match linked {
        Some(linked) => format!(
            "{linked}, but nothing was logged. It did not start, or could not write its log, or was started without \
             h5tame's environment."
        ),
        None => "the program never loaded a shared libhdf5. If it does use HDF5, that is linked statically into \
                 something that it runs or loads, or it runs without h5tame's environment, as under sudo, ssh, \
                 env -i or a container."
            .into(),
    }
}
