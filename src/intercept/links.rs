//! The handler for new links: it finds an old-style group that is nearing the cliff, and converts it.

use super::Work;
use super::arguments::Arguments;
use crate::MIB;
use crate::hdf5::{FileNumber, Id};
use crate::ledger::findings::{FileWatch, Group, NEW_STYLE_IN_C, NEW_STYLE_IN_H5PY, evidence};
use crate::ledger::{self, Cured, Finding, text};
use crate::limits::groups::{Advice, heap_bytes};
use crate::system::{process, resources};

/// A conversion that ran out of disk would leave half a group. It takes at most this many bytes for each byte of
/// names, as does a short name with its place in the index, and a commit takes some more.
const DISK_PER_NAME_BYTE: u64 = 8;
const DISK_MARGIN: u64 = 256 * MIB;

impl Work<'_> {
    #[inline]
    pub fn after_link(&mut self, arguments: &Arguments, (location, name): (u8, u8)) -> Option<()> {
        self.open.policy.filter(|policy| policy.convert_groups || ledger::watches())?;
        let path = arguments.text(name)?.to_bytes();
        let path = &path[..path.iter().rposition(|&byte| byte != b'/')? + 1];
        let (parent, leaf) = path.split_at(path.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1));
        let bytes = self.open.links.sample(leaf.len())?;
        // Of a function's two locations, either may be given as "the same".
        let location = Some(arguments.id(location)).filter(|&id| id != Id::DEFAULT).unwrap_or(self.subject);
        self.sampled(location, if parent.is_empty() { b"." } else { parent }, leaf.len(), bytes)
    }

    #[cold]
    fn sampled(&mut self, location: Id, parent: &[u8], name_length: usize, bytes: u64) -> Option<()> {
        let hdf5 = self.hdf5;
        let converts = self.open.policy?.convert_groups;
        self.is_calm.then_some(())?;
        let group = hdf5.open_group(location, parent)?;
        let key = hdf5.identify(group.id)?;
        self.subject = group.id;
        self.open.files.entry(key.file).or_default();
        let Some(fd) = self.tamed_descriptor(key.file) else {
            self.forget_if_out_of_sight(key.file);
            return None;
        };
        let largest_heap = self.library.disk.with(Some(fd), |seen| seen.largest_name_heap)?;
        self.open.files.get_mut(&key.file)?.groups.added(key.address, bytes);
        // HDF5 may be walking through this very group.
        self.is_outermost.then_some(())?;
        let file = self.open.files.get_mut(&key.file)?;
        let (may_walk, groups) = (converts || !file.is_writable || !file.has_flushed_data, &mut file.groups);
        if groups.advice(largest_heap) == Advice::Measure {
            // A walk would evict what stock keeps until the next flush. That flush shows us the heap's size anyway.
            if !may_walk {
                groups.settle();
                return self.watch_group(key.file, group.id, |watch, path| watch.suspect(0, &path));
            }
            groups.measured(hdf5.old_style_links(group.id).map(|links| links * heap_bytes(name_length)), largest_heap);
        }
        let Advice::Convert { names } = groups.advice(largest_heap) else { return None };
        groups.settle();
        let has_room = converts && resources::room_to_grow(fd) >= names * DISK_PER_NAME_BYTE + DISK_MARGIN;
        let converted = if has_room { self.convert(key.file, group.id, names) } else { None };
        converts.then(|| self.report(group.id, names, converted));
        let is_converted = converted == Some(true);
        self.watch_group(key.file, group.id, |watch, path| {
            watch.add_group(Group { path, names_bytes: names, is_converted })
        })
    }

    fn watch_group(&self, number: FileNumber, group: Id, tell: impl FnOnce(&mut FileWatch, Vec<u8>)) -> Option<()> {
        let account = self.open.files.get(&number)?.account.filter(|_| ledger::watches())?;
        let path = self.hdf5.path(group).unwrap_or_default();
        self.library.book.accounts().file_watch(account).map(|watch| tell(watch, path))
    }

    fn convert(&mut self, number: FileNumber, group: Id, names: u64) -> Option<bool> {
        self.with_file_id(number, |work, id| {
            let config = work.open.files.get(&number)?.cache.as_ref()?.spacious(names);
            work.hdf5.set_cache_config(id, &config)
        });
        let converted = self.hdf5.convert_group(group);
        self.with_file_id(number, |work, id| {
            work.open.files.get_mut(&number)?.cache.as_mut()?.converted();
            work.configure_cache(number, id)
        });
        converted
    }

    fn report(&self, group: Id, names: u64, converted: Option<bool>) {
        let [file, path] =
            [self.hdf5.file_name(group), self.hdf5.path(group)].map(|name| text(&name.unwrap_or_default()));
        let size = format!("This old-style group has about {:.1} MiB of names", names as f64 / MIB as f64);
        let (code, outcome) = match converted {
            Some(true) => ("group_converted", "and was converted to the new style"),
            Some(false) => ("group_conversion_failed", "and converting it failed part of the way"),
            None => {
                ("group_not_converted", "but was not converted, since the disk is nearly full or cannot be written")
            }
        };
        if converted == Some(false) {
            process::warn(&format!("converting the group {path:?} in {file:?} failed; it may have lost links"));
        }
        let (message, library) = (format!("{size}, {outcome}."), self.library.book.library);
        let advice = "Create the file with H5Pset_libver_bounds(fapl, H5F_LIBVER_V18, H5F_LIBVER_LATEST), \
                      or libver=\"v108\" in h5py.";
        ledger::report(Finding {
            code,
            message,
            advice: advice.into(),
            advice_c: NEW_STYLE_IN_C.into(),
            advice_h5py: NEW_STYLE_IN_H5PY.into(),
            cured: if converted == Some(true) { Cured::Yes } else { Cured::No },
            evidence: evidence!(names_bytes: names),
            count: None,
            library,
            file,
            path,
        });
    }
}
