//! A journaled file against a plain model of one, on a disk in memory that can be full and that remembers every state.

use std::cell::{Cell, RefCell};
use std::io::{Error, Result};

use proptest::prelude::*;

use super::extents::split_at_multiples;
use super::format::device::Device;
use super::format::journal::PAGE;
use super::format::recovery::Condition;
use super::format::superblock::tests::with_flags;
use super::{ContentKind, JournaledFile};

#[derive(Default)]
struct Disk {
    bytes: RefCell<Vec<u8>>,
    /// What a kill could leave: the bytes after each page that was written, and after each change of length.
    states: RefCell<Vec<Vec<u8>>>,
    /// No byte can be written past this.
    room: Cell<Option<u64>>,
    /// So many more writes succeed before one fails.
    failing_write: Cell<Option<u32>>,
    writes: Cell<u32>,
}

impl Disk {
    fn holding(bytes: &[u8]) -> Self {
        Self { bytes: bytes.to_vec().into(), ..Self::default() }
    }

    fn content(&self) -> Vec<u8> {
        self.bytes.borrow().clone()
    }

    fn journaled(&self) -> JournaledFile<&Self> {
        let mut file = JournaledFile::new(self, self.content().len() as u64, std::env::temp_dir());
        file.set_locked();
        file
    }
}

impl Device for Disk {
    fn read(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        let bytes = self.bytes.borrow();
        let found = bytes.get(offset as usize..).unwrap_or_default();
        let length = found.len().min(into.len());
        into[..length].copy_from_slice(&found[..length]);
        into[length..].fill(0);
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.writes.set(self.writes.get() + 1);
        if self.failing_write.replace(self.failing_write.get().and_then(|left| left.checked_sub(1))) == Some(0) {
            return Err(Error::from_raw_os_error(libc::EIO));
        }
        for page in split_at_multiples(offset..offset + bytes.len() as u64, PAGE) {
            if self.room.get().is_some_and(|room| page.end > room) {
                return Err(Error::from_raw_os_error(libc::ENOSPC));
            }
            let part = &bytes[(page.start - offset) as usize..(page.end - offset) as usize];
            put(&mut self.bytes.borrow_mut(), page.start, part);
            self.states.borrow_mut().push(self.content());
        }
        Ok(())
    }

    fn length(&self) -> Result<u64> {
        Ok(self.bytes.borrow().len() as u64)
    }

    fn set_length(&self, length: u64) -> Result<()> {
        self.bytes.borrow_mut().resize(length as usize, 0);
        self.states.borrow_mut().push(self.content());
        Ok(())
    }
}

fn put(file: &mut Vec<u8>, offset: u64, bytes: &[u8]) {
    let end = offset as usize + bytes.len();
    file.resize(file.len().max(end), 0);
    file[offset as usize..end].copy_from_slice(bytes);
}

fn read_all(disk: &Disk, file: &JournaledFile<&Disk>, length: usize) -> Vec<u8> {
    let mut bytes = vec![0xee; length];
    disk.read(0, &mut bytes).unwrap();
    file.patch(0, &mut bytes).unwrap();
    bytes
}

/// What a killed file holds once it has been mended, and what a kill of that could leave.
fn recovered(killed: &[u8]) -> (Vec<u8>, Vec<Vec<u8>>) {
    let disk = Disk::holding(killed);
    Condition::of(&disk).unwrap().mend(&disk).unwrap();
    (disk.content(), disk.states.take())
}

#[derive(Clone, Debug)]
enum Step {
    /// An offset, a length, and the period of its bytes, which makes some equal to those that were there.
    Write(u64, usize, u8),
    SetLength(u64),
    Commit,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        3 => (0..30_000u64, 1..100usize, 1..4u8).prop_map(|(offset, length, period)| Step::Write(offset, length, period)),
        3 => (0..30_000u64, 1..9000usize, 1..4u8).prop_map(|(offset, length, period)| Step::Write(offset, length, period)),
        1 => (0..40_000u64).prop_map(Step::SetLength),
        2 => Just(Step::Commit),
    ];
    prop::collection::vec(step, 1..25)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn reads_see_every_write_and_a_kill_leaves_one_commit_or_the_next(steps in steps(), spills: bool, is_shared: bool) {
        let mut model = vec![5; 20_000];
        let (disk, mut committed) = (Disk::holding(&model), model.clone());
        let mut file = disk.journaled();
        file.set_memory_limit(if spills { 500 } else { u64::MAX });
        if is_shared {
            file.set_known_to_program();
        }
        for step in steps {
            match step {
                Step::Write(offset, length, period) => {
                    let bytes: Vec<u8> = (offset..).take(length).map(|at| (at % u64::from(period)) as u8).collect();
                    file.write(offset, &bytes, ContentKind::Metadata).unwrap();
                    put(&mut model, offset, &bytes);
                }
                Step::SetLength(length) => {
                    file.set_length(length).unwrap();
                    model.resize(length as usize, 0);
                }
                Step::Commit => file.commit().unwrap(),
            }
            let is_commit = matches!(step, Step::Commit);
            for killed in disk.states.take() {
                let (mended, killed_again) = recovered(&killed);
                prop_assert!(mended.starts_with(&committed) || is_commit && mended.starts_with(&model));
                prop_assert!(is_commit || killed.starts_with(&committed));
                prop_assert!(killed_again.iter().all(|killed| recovered(killed).0 == mended));
            }
            if is_commit {
                prop_assert!(disk.content().starts_with(&model));
                committed = model.clone();
            }
            prop_assert!(read_all(&disk, &file, model.len() + 5000) == [&model[..], &[0; 5000]].concat());
        }
        prop_assert!(file.finish().unwrap().is_none() && disk.content() == model);
    }
}

/// Changes the first and the last page of a file of five pages of ones, and gives what it should then hold.
fn change_both_ends(file: &mut JournaledFile<&Disk>) -> Vec<u8> {
    let mut model = vec![1; 5 * PAGE as usize];
    for offset in [10, 4 * PAGE + 10] {
        file.write(offset, &[2; 20], ContentKind::Metadata).unwrap();
        put(&mut model, offset, &[2; 20]);
    }
    model
}

fn five_pages() -> Disk {
    Disk::holding(&[1; 5 * PAGE as usize])
}

#[test]
fn only_what_differs_is_written_and_one_page_needs_no_journal() {
    let disk = five_pages();
    let mut file = disk.journaled();
    file.write(0, &[1; 5 * PAGE as usize], ContentKind::Metadata).unwrap();
    file.write(PAGE + 7, &[2], ContentKind::Metadata).unwrap();
    file.commit().unwrap();
    assert_eq!((disk.writes.get(), disk.states.borrow().len(), disk.content()[PAGE as usize + 7]), (1, 1, 2));
}

#[test]
fn without_a_lock_no_byte_between_two_changes_is_written() {
    for (is_locked, writes) in [(true, 1), (false, 3)] {
        let disk = five_pages();
        let mut file = JournaledFile::new(&disk, 5 * PAGE, std::env::temp_dir());
        if is_locked {
            file.set_locked();
        }
        for offset in [10, 100] {
            file.write(offset, &[2], ContentKind::Metadata).unwrap();
        }
        file.commit().unwrap();
        assert_eq!(disk.writes.get(), writes);
    }
}

#[test]
fn a_journal_is_ignored_once_something_else_has_changed_the_file() {
    let disk = five_pages();
    let mut file = disk.journaled();
    change_both_ends(&mut file);
    file.commit().unwrap();
    let is_torn = |state: &Vec<u8>| matches!(Condition::of(&Disk::holding(state)), Ok(Condition::Torn(_)));
    let mut torn = disk.states.take().into_iter().find(is_torn).unwrap();
    torn[10] = 9;
    assert!(matches!(Condition::of(&Disk::holding(&torn)), Ok(Condition::Mismatched)));
    assert_eq!(recovered(&torn).0, torn);
}

#[test]
fn with_no_room_for_the_journal_the_commit_is_made_without_it() {
    let disk = five_pages();
    let mut file = disk.journaled();
    let model = change_both_ends(&mut file);
    disk.room.set(Some(5 * PAGE));
    file.commit().unwrap();
    assert_eq!(disk.content(), model);
}

#[test]
fn a_refused_write_is_held_until_there_is_room_and_lost_whole_if_there_never_is() {
    for gets_room in [true, false] {
        let disk = five_pages();
        let (before, mut file) = (disk.content(), disk.journaled());
        let mut model = change_both_ends(&mut file);
        disk.room.set(Some(6 * PAGE));
        file.write(5 * PAGE, &[3; 9000], ContentKind::RawData).unwrap();
        model.extend([3; 9000]);
        assert_eq!(file.take_refusal().and_then(|error| error.raw_os_error()), Some(libc::ENOSPC));
        assert!(file.commit().is_err() && read_all(&disk, &file, model.len()) == model);
        disk.room.set(disk.room.get().filter(|_| !gets_room));
        assert_eq!(file.finish().is_ok(), gets_room);
        assert!(disk.content() == if gets_room { model } else { before });
    }
}

#[test]
fn a_commit_that_fails_at_any_write_can_be_mended_or_made_again() {
    for failing in 0..3 {
        let disk = five_pages();
        let (before, mut file) = (disk.content(), disk.journaled());
        let mut model = change_both_ends(&mut file);
        disk.failing_write.set(Some(failing));
        assert!(file.commit().is_err());
        file.write(5 * PAGE, &[3; 9], ContentKind::RawData).unwrap();
        let mended = recovered(&disk.content()).0;
        assert!(mended.starts_with(&before) || mended == model);
        model.extend([3; 9]);
        file.finish().unwrap();
        assert!(disk.content() == model);
    }
}

#[test]
fn raw_data_overwrites_only_an_allowed_range_in_which_nothing_is_held() {
    let disk = five_pages();
    let mut file = disk.journaled();
    file.write(250, &[2], ContentKind::RawData).unwrap();
    file.allow_overwriting(100..200);
    file.allow_overwriting(200..300);
    for (offset, content) in [(110, ContentKind::RawData), (120, ContentKind::Metadata), (210, ContentKind::RawData)] {
        file.write(offset, &[3], content).unwrap();
    }
    file.end_overwriting();
    file.write(130, &[3], ContentKind::RawData).unwrap();
    assert_eq!([110, 120, 130, 210].map(|offset| disk.content()[offset]), [3, 1, 1, 1]);
}

#[test]
fn the_writers_flag_reaches_the_disk_only_without_a_lock() {
    for (is_locked, flags) in [(true, 0), (false, 1)] {
        let disk = Disk::holding(&[vec![7; 512], with_flags(0)].concat());
        let mut file = JournaledFile::new(&disk, 560, std::env::temp_dir());
        if is_locked {
            file.set_locked();
        }
        file.write(512, &with_flags(1), ContentKind::Metadata).unwrap();
        assert_eq!(disk.content()[512..], with_flags(flags));
        file.commit().unwrap();
        assert_eq!(disk.content()[512..], with_flags(flags));
    }
}

#[test]
fn what_a_killed_writer_left_past_the_end_reads_as_zeros_and_goes() {
    let disk = five_pages();
    let mut file = disk.journaled();
    file.ends_at(100);
    assert_eq!(read_all(&disk, &file, 102)[99..], [1, 0, 0]);
    file.write(103, &[2], ContentKind::RawData).unwrap();
    assert_eq!(disk.content()[99..], [1, 0, 0, 0, 2]);
}

#[test]
fn a_child_writes_nothing_until_it_finishes_and_then_commits_what_it_inherited() {
    let disk = five_pages();
    let (before, mut file) = (disk.content(), disk.journaled());
    let mut model = change_both_ends(&mut file);
    file.before_fork().unwrap();
    file.inherit();
    file.write(5 * PAGE, &[3; 9], ContentKind::RawData).unwrap();
    file.commit().unwrap();
    assert!(disk.content() == before && file.finish().unwrap().is_none());
    model.extend([3; 9]);
    assert!(disk.content() == model);
}

#[test]
fn refused_data_that_is_dropped_lets_the_rest_be_committed_unless_it_was_kept() {
    for is_kept in [false, true] {
        let disk = five_pages();
        let mut file = disk.journaled();
        let model = change_both_ends(&mut file);
        disk.room.set(Some(5 * PAGE));
        file.write(5 * PAGE, &[3; 9], ContentKind::RawData).unwrap();
        if is_kept {
            file.keep_refused();
        }
        file.drop_refused();
        assert_eq!(file.commit().is_err(), is_kept);
        assert_eq!(disk.content().starts_with(&model), !is_kept);
    }
}

#[test]
fn raw_data_goes_straight_to_free_space_only_until_the_next_commit() {
    let disk = five_pages();
    let mut file = disk.journaled();
    file.note_free(100..200);
    file.write(100, &[7], ContentKind::RawData).unwrap();
    file.write(101, &[7], ContentKind::Metadata).unwrap();
    assert_eq!(disk.content()[100..102], [7, 1]);
    file.commit().unwrap();
    file.write(100, &[8], ContentKind::RawData).unwrap();
    assert_eq!(disk.content()[100..102], [7, 7]);
}
